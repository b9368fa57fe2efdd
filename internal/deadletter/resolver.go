package deadletter

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

const (
	// A transaction takes this many messages, or stops after this many bytes.
	batchMessages = 200
	batchBytes    = 4 << 20
	// heldBytes is how much a retry takes from one reading of the letters.
	heldBytes = 256 << 20
)

// resolver is one call of Resolve.
type resolver struct {
	topic    *Topic
	producer *producer.Producer
	decision Decision
	done     func(ref Ref, id string)

	// held has the next messages to send back, by their first letter's place.
	held map[string]kafka.Message
	// last is the latest record that has committed.
	last kafka.Message
}

func (r *resolver) run(ctx context.Context) error {
	// Once this has fenced the others, the outcomes change only through us.
	if err := r.commit(ctx, nil); err != nil {
		return err
	}
	resolved, err := r.topic.awaitOutcomes(ctx)
	if err != nil {
		return err
	}
	tasks, err := r.topic.choose(ctx, r.decision, resolved)
	if err != nil || len(tasks) == 0 {
		return err
	}
	for len(tasks) > 0 {
		var some, batch []*task
		some, tasks = split(tasks, len(tasks), r.topic.heldBytes)
		if err := r.hold(ctx, some); err != nil {
			return err
		}
		for len(some) > 0 {
			batch, some = split(some, batchMessages, batchBytes)
			if err := r.commit(ctx, batch); err != nil {
				return err
			}
		}
	}
	return r.topic.awaitVisible(ctx, r.last)
}

// split cuts tasks after count of them, or after the one that reaches size bytes.
func split(tasks []*task, count, size int) (first, rest []*task) {
	n := 0
	for ; n < min(count, len(tasks)) && size > 0; n++ {
		size -= tasks[n].size
	}
	return tasks[:n], tasks[n:]
}

// hold reads the messages of tasks, if they are to be sent.
func (r *resolver) hold(ctx context.Context, tasks []*task) error {
	if r.decision.Outcome != Retried {
		return nil
	}
	wanted := map[string]bool{}
	for _, t := range tasks {
		wanted[t.letters[0].place] = true
	}
	r.held = map[string]kafka.Message{}
	err := r.topic.letters(ctx, nil, func(l *Letter) error {
		if m := l.Message; wanted[l.place] {
			// Its bytes are part of all that was fetched with it.
			m.Key, m.Value = bytes.Clone(m.Key), bytes.Clone(m.Value)
			for i, h := range m.Headers {
				m.Headers[i].Value = bytes.Clone(h.Value)
			}
			r.held[l.place] = m
		}
		return nil
	})
	if gone := len(wanted) - len(r.held); err == nil && gone > 0 {
		return fmt.Errorf("topic %q has just deleted %d of the letters: list what is left", r.topic.config.Topic, gone)
	}
	return err
}

func (r *resolver) commit(ctx context.Context, batch []*task) error {
	ctx, cancel := context.WithTimeout(ctx, r.topic.config.Timeout)
	defer cancel()
	err := r.producer.Transact(ctx, func(tx *producer.Tx) error {
		unconfirmed := 0
		for i, t := range batch {
			// The producer may put all that is on its way into one batch, which the topic must have room for.
			unconfirmed += t.size
			wait := i+1 == len(batch) || unconfirmed+batch[i+1].size > batch[i+1].room
			if err := r.send(ctx, tx, t, wait); err != nil {
				return fmt.Errorf("letter %v: %w", t.letters[0].ref, err)
			}
			if wait {
				unconfirmed = 0
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, t := range batch {
		for _, letter := range t.letters {
			if !letter.repeat {
				r.topic.Resolved.Add(1)
				r.done(letter.ref, letter.id)
			}
		}
	}
	return nil
}

// send resolves all the letters of a message with it: one that outlived an interruption would send it again.
func (r *resolver) send(ctx context.Context, tx *producer.Tx, t *task, wait bool) (err error) {
	if m := r.held[t.letters[0].place]; r.decision.Outcome == Retried {
		if r.decision.Restamp {
			m.Time = time.Now()
		}
		if wait {
			err = tx.Send(ctx, m)
		} else {
			err = tx.SendAsync(ctx, m, func(kafka.Message, error) {}) // an error aborts the transaction
		}
		if err != nil {
			return err
		}
	}
	for _, letter := range t.letters {
		record, err := r.topic.recordOf(letter, r.decision.Outcome)
		if err == nil {
			err = tx.SendAsync(ctx, record, func(stored kafka.Message, _ error) { r.last = stored })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
