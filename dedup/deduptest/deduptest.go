// Package deduptest tests your own handler without a broker. It serves any store,
// and links none.
//
// A Tester delivers one message at a time, as consumer.Run would, and tells what
// became of it and which events it enqueued. Crash replays messages with
// duplicates, crashes and rebalances, and tells whether each had its effect once.
package deduptest

import (
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/producer/outbox"
)

// Outcome is what became of a message.
type Outcome string

const (
	// Applied means that the handler's work was committed.
	Applied Outcome = "applied"
	// Duplicate means that the store knew the message, and skipped it.
	Duplicate Outcome = "duplicate"
	// Conflict means that the id was used before with other content.
	Conflict Outcome = "conflict"
	// Parked means that the store took the message over: it failed for good, has
	// no id, or waits behind a parked one of its key.
	Parked Outcome = "parked"
	// Failed means that the consumer would deliver the message again or, if
	// Result.Err is permanent, that the store could not park it.
	Failed Outcome = "failed"
)

// Result describes one delivery.
type Result struct {
	Outcome Outcome
	// Err is the handler's error, or its panic. It is nil if there was none, as
	// when the store parks a message without running the handler.
	Err error
	// Events are the messages that the delivery committed to Config.Outbox, in
	// order, each with its id among its headers.
	Events []kafka.Message
}

// Store is a *sqldedup.Store or a *redisdedup.Guard.
type Store interface{ Stats() dedup.Stats }

// Config says what to test. Store and Handler are required.
type Config struct {
	// Store made Handler. Nothing else may use it during a delivery.
	Store   Store
	Handler consumer.Handler
	// Outbox is where Result.Events come from. No relay may run on it. Default: none.
	Outbox *outbox.Outbox
	// MessageID and MaxAttempts are those of your consumer.Config.
	MessageID   func(*consumer.Message) (string, error)
	MaxAttempts int
}

// Tester stands in for a consumer. Use it from the test's goroutine.
type Tester struct {
	t      testing.TB
	config Config
	offset int64
	feeder *feeder
}

// New returns a Tester. If config is incomplete, it ends the test.
func New(t testing.TB, config Config) *Tester {
	t.Helper()
	if config.Store == nil || config.Handler == nil || config.MaxAttempts < 0 {
		t.Fatal("deduptest: Config needs a Store, a Handler, and a MaxAttempts of 0 or more")
	}
	return &Tester{t: t, config: config, feeder: newFeeder(config.Handler, config.MessageID, config.MaxAttempts)}
}

// Deliver gives m to the handler once, and parks it if the consumer would give it
// up. After Failed, deliver it again to retry: its Attempt rises as in a consumer.
// No time passes, so nothing is parked for failing long, or retried from there.
//
// An Offset of 0 becomes the number of earlier deliveries. A fault of the set-up,
// such as an outbox that cannot be read, ends the test.
func (d *Tester) Deliver(m kafka.Message) Result {
	d.t.Helper()
	if m.Offset == 0 {
		m.Offset = d.offset
	}
	d.offset++
	_, lastSeq := d.eventsAfter(0)
	before := d.config.Store.Stats()

	if _, err := idOf(m, d.config.MessageID); err != nil {
		d.t.Logf("deduptest: Config.MessageID: %v", err)
	}
	got := d.feeder.feed(d.t.Context(), []kafka.Message{m})
	result := Result{Outcome: Failed, Err: got.failure}
	if got.taken == 1 {
		result.Outcome = d.outcomeSince(before)
	}
	result.Events, _ = d.eventsAfter(lastSeq)
	return result
}

// outcomeSince goes by the store's counts, as a handler tells a consumer only
// that it may commit.
func (d *Tester) outcomeSince(before dedup.Stats) Outcome {
	d.t.Helper()
	after := d.config.Store.Stats()
	var counted []Outcome
	for outcome, more := range map[Outcome]int64{
		Applied: after.Applied - before.Applied, Duplicate: after.Duplicates - before.Duplicates,
		Conflict: after.Conflicts - before.Conflicts, Parked: after.Parked - before.Parked,
	} {
		for range more {
			counted = append(counted, outcome)
		}
	}
	if len(counted) != 1 {
		d.t.Fatalf("deduptest: the store counted %v for one message: Config.Handler must come from Config.Store, "+
			"and nothing else may use that meanwhile", counted)
	}
	return counted[0]
}

// eventsAfter returns the outbox's messages that follow seq, and the seq of the last.
func (d *Tester) eventsAfter(seq int64) (events []kafka.Message, last int64) {
	d.t.Helper()
	if d.config.Outbox == nil {
		return nil, 0
	}
	for pending, err := range d.config.Outbox.Pending(d.t.Context()) {
		if err != nil {
			d.t.Fatalf("deduptest: %v", err)
		}
		if last = pending.Seq; last > seq {
			events = append(events, pending.Message)
		}
	}
	return events, last
}
