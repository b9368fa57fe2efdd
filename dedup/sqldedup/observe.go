package sqldedup

import (
	"cmp"
	"context"

	"github.com/onceward/onceward/internal/telemetry"
)

// observe makes a call of the user's code for e, which the consumer that ctx
// comes from may trace. A parked message has kept its headers, and so its trace.
func (e *entry) observe(ctx context.Context, op telemetry.Operation, call func(context.Context) error) error {
	return telemetry.From(ctx).Handle(ctx, op, e.delivery(), call)
}

// observeBatch is observe for one call with all of entries.
func observeBatch(ctx context.Context, entries []*entry, call func(context.Context) error) error {
	observer := telemetry.From(ctx)
	if observer == nil {
		return call(ctx)
	}
	batch := make([]telemetry.Delivery, len(entries))
	for i, e := range entries {
		batch[i] = e.delivery()
	}
	return observer.HandleBatch(ctx, batch, call)
}

// observeWithheld traces those of entries that a transaction has settled without the user's code.
func (s *Store) observeWithheld(ctx context.Context, entries []*entry, verdicts []verdict) {
	for i, e := range entries {
		var outcome telemetry.Outcome
		switch verdicts[i] {
		case isDuplicate:
			outcome = telemetry.Duplicate
		case isConflict:
			outcome = telemetry.Conflict
		case toPark:
			outcome = telemetry.Parked
		case toApply, toCall:
			continue
		}
		own := cmp.Or(e.own, ctx)
		telemetry.From(own).Withheld(own, e.delivery(), s.config.Name, outcome)
	}
}

func (e *entry) delivery() telemetry.Delivery {
	return telemetry.Delivery{Message: &e.message.Message, ID: e.message.ID(), Attempt: e.message.Attempt()}
}

// observeParked reports Waiting until ctx ends.
func (s *Store) observeParked(ctx context.Context) {
	s.telemetry.Watch(ctx, func(ctx context.Context) (telemetry.Waiting, error) {
		waiting, err := s.Waiting(ctx)
		return telemetry.Waiting(waiting), err
	})
}
