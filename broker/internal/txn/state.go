package txn

import (
	"math"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
)

// phase is stored by number.
type phase int

const (
	idle phase = iota
	ongoing
	// decided means that the outcome is fixed, and markers may be missing.
	decided
	completed
)

// Producer is who may use a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// nobody is the Producer of a client that has none yet.
var nobody = Producer{-1, -1}

// state is that of one transactional id. Its methods do no I/O: they return the
// next state, which must be replicated before it is acted on.
type state struct {
	Producer Producer
	// Last is the producer before the latest bump, for as long as that may not have heard of it.
	Last    Producer
	Timeout time.Duration

	Phase      phase
	Commit     bool
	Partitions []controller.PartitionID `json:",omitempty"`
	// Marked is the producer that the markers name.
	Marked Producer
	// Since is when the open transaction began, or else when the state last changed.
	Since time.Time
	// Began is when the latest transaction of this producer did, in Unix milliseconds.
	Began int64 `json:",omitempty"`
}

// bump fences the present epoch. When epochs run out it moves to freshID.
func (s state) bump(freshID int64) state {
	s.Last = s.Producer
	s.Producer.Epoch++
	if s.Marked = s.Producer; s.Producer.Epoch == math.MaxInt16 {
		s.Producer = Producer{freshID, 0}
	}
	return s
}

func (s state) decide(commit bool, now time.Time) state {
	s.Phase, s.Commit, s.Since = decided, commit, now
	return s
}

func (s state) complete() state {
	s.Phase, s.Partitions = completed, nil
	return s
}

func fresh(id int64, timeout time.Duration, now time.Time) state {
	return state{Producer: Producer{id, 0}, Last: nobody, Timeout: timeout, Since: now}
}

// init fences the present producer. If that has a transaction open it only aborts
// it, and must be called again. A caller that names itself fences only itself,
// and may ask again (KIP-360).
func (s state) init(caller Producer, timeout time.Duration, freshID int64, now time.Time) (state, error) {
	switch {
	case caller == nobody, caller == s.Producer:
		s = s.bump(freshID)
	case caller != s.Last:
		return s, kafka.ProducerFenced
	}
	if s.Last = caller; s.Phase == ongoing {
		return s.decide(false, now), nil
	}
	s.Phase, s.Since, s.Began, s.Timeout = idle, now, 0, timeout
	return s, nil
}

func (s state) check(caller Producer) error {
	switch {
	case caller == s.Producer:
		return nil
	case caller.ID != s.Producer.ID && (caller != s.Last || caller == nobody):
		return kafka.InvalidProducerIDMapping
	}
	return kafka.ProducerFenced
}

// enroll adds partitions to the transaction, and begins one if none is open.
func (s state) enroll(e Enrolment, now time.Time) (state, error) {
	if err := s.check(e.Producer); err != nil {
		return s, err
	}
	s.Partitions = slices.Clip(s.Partitions) // which the present state shares
	for _, id := range e.Partitions {
		switch {
		case slices.Contains(s.Partitions, id):
			continue
		case e.Mode == Verify:
			return s, kafka.InvalidTransactionState
		case s.Phase != ongoing:
			s.Phase, s.Last, s.Since, s.Began = ongoing, nobody, now, now.UnixMilli()
		}
		s.Partitions = append(s.Partitions, id)
	}
	return s, nil
}

// end decides the transaction. With bump the epoch rises, so that nothing
// delayed from this transaction can pass for part of the next (KIP-890).
func (s state) end(caller Producer, commit, bump bool, freshID int64, now time.Time) (state, error) {
	repeat := s.Phase == completed && s.Commit == commit
	if bump && s.Phase == completed && caller == s.Last && caller != nobody {
		if !repeat {
			return s, kafka.InvalidTransactionState
		}
		return s, nil
	}
	switch err := s.check(caller); {
	case err != nil:
		return s, err
	case !bump && repeat:
		return s, nil
	case s.Phase != ongoing && (commit || !bump): // an abort may not know whether any write got through
		return s, kafka.InvalidTransactionState
	case bump:
		s = s.bump(freshID)
	default:
		s.Marked = s.Producer
	}
	if s.Phase != ongoing {
		s.Began = now.UnixMilli()
	}
	return s.decide(commit, now), nil
}

func (s state) overdue(now time.Time) bool { return s.Phase == ongoing && now.Sub(s.Since) > s.Timeout }

// expire aborts a transaction that has been open for too long. Its producer may then ask for the next epoch.
func (s state) expire(freshID int64, now time.Time) state {
	if !s.overdue(now) {
		return s
	}
	return s.cancel(freshID, now)
}

// cancel aborts the open transaction without its producer having asked.
func (s state) cancel(freshID int64, now time.Time) state {
	return s.bump(freshID).decide(false, now)
}
