package deadletter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

const (
	// A transaction takes this many letters, or stops after this many bytes of values.
	batchLetters = 200
	batchBytes   = 4 << 20
	// largestMessage is the producer's own limit, so that only the topic's applies.
	largestMessage = 64 << 20
)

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
// for each message once that has committed. If any letter is unfit it changes nothing.
//
// A retried message goes to the partition from which it came, with its first topic and
// id. Resolve fences any other call on the topic, in any process, so that no letter is
// resolved twice.
func (t *Topic) Resolve(ctx context.Context, d Decision, done func(*Letter)) error {
	// A first look keeps a mistake from creating a topic, or fencing a colleague.
	resolved, err := t.outcomesIfAny(ctx)
	if err != nil {
		return err
	}
	if chosen, err := t.choose(ctx, d, resolved); err != nil || len(chosen) == 0 {
		return err
	}
	if err := t.createResolved(ctx); err != nil {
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

// resolver is one call of Resolve.
type resolver struct {
	topic    *Topic
	producer *producer.Producer
	decision Decision
	done     func(*Letter)

	batch []task
	size  int
	// last is the latest record that has committed.
	last kafka.Message
}

// task is one letter to resolve. A repeat is a copy of one before it.
type task struct {
	*Letter
	repeat bool
}

func (r *resolver) run(ctx context.Context) error {
	// Once this has fenced the others, the outcomes change only through us.
	if err := r.commit(ctx); err != nil {
		return err
	}
	resolved, err := r.topic.awaitOutcomes(ctx)
	if err != nil {
		return err
	}
	chosen, err := r.topic.choose(ctx, r.decision, resolved)
	if err != nil {
		return err
	}
	taken := map[Source]bool{}
	err = r.topic.letters(ctx, resolved, func(l *Letter) error {
		source := l.source()
		// A letter that has come since may be the failure of what we have just retried.
		if l.outcome != Waiting || !slices.Contains(chosen[source], l.Ref) {
			return nil
		}
		r.batch, r.size = append(r.batch, task{l, taken[source]}), r.size+len(l.Message.Value)
		if taken[source] = true; len(r.batch) < batchLetters && r.size < batchBytes {
			return nil
		}
		return r.commit(ctx)
	})
	if err == nil && len(r.batch) > 0 {
		err = r.commit(ctx)
	}
	if err != nil || r.last.Topic == "" {
		return err
	}
	return r.topic.awaitVisible(ctx, r.last)
}

func (r *resolver) commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.topic.config.Timeout)
	defer cancel()
	err := r.producer.Transact(ctx, func(tx *producer.Tx) error {
		for _, t := range r.batch {
			if err := r.send(ctx, tx, t); err != nil {
				return fmt.Errorf("letter %v: %w", t.Ref, err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, t := range r.batch {
		if !t.repeat {
			r.topic.Resolved.Add(1)
			r.done(t.Letter)
		}
	}
	r.batch, r.size = nil, 0
	return nil
}

// send waits for each message, since a batch of several might be more than its topic takes.
func (r *resolver) send(ctx context.Context, tx *producer.Tx, t task) error {
	if m := t.Message; r.decision.Outcome == Retried && !t.repeat {
		if r.decision.Restamp {
			m.Time = time.Now()
		}
		if err := tx.Send(ctx, m); err != nil {
			return err
		}
	}
	record, err := r.topic.recordOf(t.Letter, r.decision.Outcome)
	if err != nil {
		return err
	}
	return tx.SendAsync(ctx, record, func(stored kafka.Message, _ error) { r.last = stored }) // an error aborts the transaction
}
