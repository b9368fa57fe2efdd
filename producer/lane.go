package producer

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

const (
	// window is how many batches of one producer a partition remembers, and so
	// how many may be without a result if each retry is to be recognised.
	window = 5
	// memory is how long after an acknowledgement we count on the broker to
	// know us. One that has forgotten accepts any sequence, so a second batch
	// in flight could overtake the first.
	memory = 30 * time.Second
)

// identity is a producer id with an epoch.
type identity struct {
	id    int64
	epoch int16
}

var noIdentity = identity{id: -1}

type phase uint8

const (
	sending  phase = iota
	draining       // an attempt failed; the others in flight must land first
	paused         // until resume, which follows a back-off and fresh metadata
)

// lane makes every decision about one partition's batches, without I/O or a
// clock. Batches enter by push and come out, in that order, by collect.
//
// Brokers keep a producer's epoch per partition, so each lane bumps its own and
// trouble on one partition cannot make copies on another.
type lane struct {
	// transactional lanes get their epochs from the coordinator. They leave no
	// outcome in doubt, since a failure aborts the transaction.
	transactional bool

	identity identity
	sequence int32 // for the next batch that gets a stamp

	queue    []*batch
	stamped  int // queue[:stamped] have a stamp of the present epoch
	next     int // queue[:next] are in flight, or were in this round
	flying   int
	finished []*batch

	phase   phase
	lastAck time.Time // zero until this epoch has had one
	setback error     // the last one since an acknowledgement
	retries int       // pauses since an acknowledgement
	doom    error     // fails the queue as soon as nothing is in flight
	newLog  bool      // the topic was re-created, and has acknowledged nothing since
}

func (l *lane) push(b *batch) { l.queue = append(l.queue, b) }

// open returns the batch that may still take messages, if there is one.
func (l *lane) open() *batch {
	if n := len(l.queue); n > 0 && !l.queue[n-1].left {
		return l.queue[n-1]
	}
	return nil
}

// dropEmpty forgets the batches whose messages were all withdrawn.
func (l *lane) dropEmpty() {
	l.queue = slices.DeleteFunc(l.queue, func(b *batch) bool { return b.records.Count() == 0 })
}

// due returns the batch that may be sent now, if there is one.
func (l *lane) due(now time.Time) *batch {
	if l.phase != sending || l.next == len(l.queue) || l.identity == noIdentity {
		return nil
	}
	if l.next >= window || l.next > 0 && now.Sub(l.lastAck) > memory {
		return nil
	}
	return l.queue[l.next]
}

// launch puts the batch that due returned in flight. All that are in flight
// together must go over one connection, and each must get one call of land.
func (l *lane) launch() {
	if l.next == l.stamped {
		b := l.queue[l.next]
		b.left = true
		b.stamp = record.Stamp{ProducerID: l.identity.id, Epoch: l.identity.epoch, Sequence: l.sequence}
		l.sequence = record.AddSequence(l.sequence, int64(b.records.Count()))
		l.stamped++
	}
	l.flying++
	l.next++
	for l.next < l.stamped && l.queue[l.next].stored {
		l.next++
	}
}

// land takes the outcome of one attempt. It reports whether the broker turned
// out to have lost our sequence.
func (l *lane) land(b *batch, offset int64, err error, now time.Time) (lostSequence bool) {
	l.flying--
	if errors.Is(err, kafka.DuplicateSequenceNumber) {
		offset, err = noOffset, nil
	}
	if b.failure = err; err == nil {
		b.stored, b.offset = true, offset
		l.lastAck, l.setback, l.retries, l.newLog = now, nil, 0, false
		for len(l.queue) > 0 && l.queue[0].stored {
			l.finished = append(l.finished, l.queue[0])
			l.queue = slices.Delete(l.queue, 0, 1)
			l.stamped--
			l.next--
		}
	} else {
		b.doubt = b.doubt || !surelyRefused(err)
		l.phase = draining
	}
	if l.phase != draining || l.flying > 0 {
		return false
	}
	if l.doom != nil {
		l.abort(l.doom)
		return false
	}
	return l.recover()
}

// recover goes by the first batch's error alone: those behind it are out of
// sequence merely because it failed.
func (l *lane) recover() (lostSequence bool) {
	cause := l.queue[0].failure
	lostSequence = outOfSequence(cause) && !l.transactional
	// A new log would have recognised the first batch if it held it. It may hold
	// a later one, as Kafka takes any sequence from a stranger.
	mayBeStored := func(b *batch) bool { return b.stored || b.doubt && (!l.newLog || b != l.queue[0]) }
	switch {
	case lostSequence && !slices.ContainsFunc(l.queue, mayBeStored):
		l.bumpEpoch()
		l.pause(cause)
	case lostSequence && l.newLog:
		l.fail(errTopicRecreated, errTopicRecreated)
	case lostSequence && !outOfSequence(l.setback):
		l.pause(cause) // fresh metadata may show that the log is new
		return false
	case !lostSequence && wire.Retriable(cause):
		l.pause(cause)
	default:
		// That includes batches in doubt whose sequence is lost: under a new
		// stamp the broker would not recognise a copy.
		l.fail(cause, behind(cause))
	}
	return lostSequence
}

// obstruct takes a failure to reach the leader at all.
func (l *lane) obstruct(cause error) {
	switch {
	case l.flying > 0 || len(l.queue) == 0:
	case wire.Retriable(cause):
		l.pause(cause)
	default:
		l.abort(cause)
	}
}

func (l *lane) pause(cause error) {
	l.phase, l.next, l.setback = paused, 0, cause
	l.retries++
}

func (l *lane) resume() {
	if l.phase == paused {
		l.phase = sending
	}
}

// abort fails all that is queued, once nothing is in flight.
func (l *lane) abort(cause error) {
	if l.flying > 0 {
		l.phase, l.doom = draining, cause
		return
	}
	l.fail(cause, cause)
}

func (l *lane) fail(first, rest error) {
	cause := first
	for _, b := range l.queue {
		switch {
		case b.stored:
		case b.doubt && !l.transactional:
			b.failure = outcomeUnknown(cause)
		default:
			b.failure = cause
		}
		cause = rest
	}
	if l.stamped > 0 {
		l.bumpEpoch()
	}
	l.finished = append(l.finished, l.queue...)
	l.queue, l.next = nil, 0
	l.phase, l.doom, l.setback, l.retries = sending, nil, nil, 0
}

// bumpEpoch starts the sequence again. When the epochs are used up or are not
// the lane's to choose, it stands still until it is given a new identity.
func (l *lane) bumpEpoch() {
	next := identity{l.identity.id, l.identity.epoch + 1}
	if next.epoch == math.MaxInt16 || l.transactional {
		next = noIdentity
	}
	l.restart(next)
}

// restart begins a sequence under another identity. Nothing may be in flight.
func (l *lane) restart(as identity) {
	l.identity, l.sequence, l.stamped, l.lastAck, l.newLog = as, 0, 0, time.Time{}, false
}

// recreated takes the news that another topic has taken this one's name.
func (l *lane) recreated() { l.newLog, l.lastAck = true, time.Time{} }

// collect hands over the batches that have their result.
func (l *lane) collect(take func(*batch)) {
	for _, b := range l.finished {
		take(b)
	}
	clear(l.finished)
	l.finished = l.finished[:0]
}
