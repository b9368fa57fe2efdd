package deadletter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

// largestMessage is the producer's own limit, so that only the topic's applies.
const largestMessage = 64 << 20

// Decision is what a person wants done.
type Decision struct {
	// Outcome is Retried or Discarded.
	Outcome Outcome
	// Refs names the letters, unless All asks for every one that waits.
	Refs []Ref
	All  bool
	// Restamp gives a retried message the present time in place of its own.
	Restamp bool
}

// Resolve carries d out, on the letters that it names and on their copies, and calls done
// for each that Waiting gave, once that has committed. If any letter is unfit it changes nothing.
//
// A retried message goes to the partition from which it came, with its identity, and
// those of one partition keep their order. It goes once for the letters of all groups, which
// are all resolved by it. Resolve fences any other call on the topic, in any process, so
// that no letter is resolved twice.
func (t *Topic) Resolve(ctx context.Context, d Decision, done func(ref Ref, id string)) error {
	// A first look keeps a mistake from creating a topic, or fencing a colleague.
	resolved, err := t.outcomesIfAny(ctx)
	if err != nil {
		return err
	}
	if chosen, err := t.choose(ctx, d, resolved); err != nil || len(chosen) == 0 {
		return err
	}
	if err := t.prepareResolved(ctx); err != nil {
		return err
	}
	p, err := producer.New(producer.Config{
		Brokers: t.config.Brokers, Dialer: t.config.Dialer, Logger: slog.New(slog.DiscardHandler),
		TransactionalID: clientName + "-" + t.config.Topic, MaxBatchBytes: largestMessage, Balancer: kafka.BalancerFunc(samePartition),
	})
	if err != nil {
		return err
	}
	defer func() { _ = p.Close() }() // each transaction has had its own result
	r := resolver{topic: t, producer: p, decision: d, done: done}
	if err = r.run(ctx); errors.Is(err, producer.ErrFenced) {
		return fmt.Errorf("someone else has begun to resolve letters of topic %q; list what is left: %w", t.config.Topic, err)
	}
	return err
}

// samePartition keeps whatever placement the message's sender chose.
func samePartition(m kafka.Message, partitions ...int) int {
	if m.Partition < len(partitions) {
		return m.Partition
	}
	return kafka.Murmur2Balancer{}.Balance(m, partitions...)
}
