package deduptest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/handling"
)

type idFunc = func(*consumer.Message) (string, error)

func idOf(m kafka.Message, find idFunc) (string, error) {
	return handling.ID(&m, consumer.NewMessage(m, "", 1), find)
}

// feeder is the part of a consumer that calls its handler.
type feeder struct {
	handler     consumer.Handler
	findID      idFunc
	maxAttempts int
	// attempts has the next attempt at each message that has failed and is to come again.
	attempts map[identity]int
}

type identity struct{ topic, id string }

func newFeeder(handler consumer.Handler, findID idFunc, maxAttempts int) *feeder {
	return &feeder{handler, findID, maxAttempts, map[identity]int{}}
}

// fed is what came of a run.
type fed struct {
	// taken is the length of the prefix that a consumer would commit.
	taken int
	// failure is that of the last of those if it was parked, and else of the next.
	failure error
}

// feed calls the handler once, and has it park the first message that fails if that is given up.
func (f *feeder) feed(ctx context.Context, raw []kafka.Message) fed {
	run := make([]*consumer.Message, len(raw))
	for i, m := range raw {
		id, _ := idOf(m, f.findID) // a store parks a message that has none
		run[i] = consumer.NewMessage(m, id, max(1, f.attempts[identity{m.Topic, id}]))
	}
	var results []error
	err := handling.Guard(func() error {
		if results = f.handler.Handle(ctx, slices.Clone(run)); results != nil && len(results) != len(run) {
			return fmt.Errorf("the handler returned %d results for %d messages", len(results), len(run))
		}
		return nil
	})
	for i, m := range run {
		who := identity{m.Topic, m.ID()}
		if err == nil && results != nil {
			err = results[i]
		}
		switch {
		case err == nil:
			delete(f.attempts, who)
			continue
		case errors.Is(err, consumer.ErrNotReached):
			return fed{i, err}
		}
		next, cause := handling.Judge(err, m.Attempt(), f.maxAttempts)
		if cause == nil {
			f.attempts[who] = next
			return fed{i, err}
		}
		delete(f.attempts, who)
		if refusal := handling.Guard(func() error { return f.handler.Park(ctx, m, cause) }); refusal != nil {
			return fed{i, errors.Join(cause, refusal)}
		}
		return fed{i + 1, cause}
	}
	return fed{taken: len(run)}
}
