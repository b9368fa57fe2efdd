package sqldedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// Do commits what fn writes through tx, together with request's claim, unless
// the request has taken effect before. Then it returns the first call's value
// instead. A call that meets another in progress waits for its outcome.
//
// If fn fails or panics, nothing is kept, and Do returns its error or passes the
// panic on. fn may run more than once, as after a deadlock. Its value may have
// at most dedup.MaxValueSize bytes.
//
// Do's own errors wrap those of package dedup. It parks nothing, and does not
// wait behind parked messages of request.Key.
func (s *Store) Do(
	ctx context.Context, request dedup.Request, fn func(ctx context.Context, tx *Tx) ([]byte, error),
) (dedup.Result, error) {
	if err := request.Validate(); err != nil {
		return dedup.Result{}, fmt.Errorf("sqldedup: %w", err)
	}
	e := &entry{
		message: consumer.NewMessage(kafka.Message{
			Topic: request.Scope, Partition: -1, Offset: -1, Key: request.Key, Value: request.Payload,
		}, request.ID, 1),
		key:         claimKey{request.Scope, request.ID},
		fingerprint: s.config.Fingerprint(request),
	}

	var (
		earlier claim
		found   bool
		value   []byte
	)
	err := s.transact(ctx, func(t *transaction) error {
		claims, err := t.claim(ctx, []*entry{e})
		if err != nil {
			return err
		}
		switch earlier, found = claims[e.key]; {
		case !found:
			value, err = t.applyRequest(ctx, e, fn)
			return err
		case earlier.fingerprint != e.fingerprint:
			return t.keepConflicts(ctx, []*entry{e})
		}
		return nil
	})
	if f, blamed := errors.AsType[*fault](err); blamed {
		return dedup.Result{}, f.cause
	}
	switch {
	case err != nil:
		return dedup.Result{}, outage(err)
	case !found:
		s.count(dedup.Stats{Applied: 1})
		return dedup.Result{Value: value}, nil
	case earlier.fingerprint != e.fingerprint:
		s.count(dedup.Stats{Conflicts: 1})
		err = dedup.ErrConflict
	case earlier.state == stateParked:
		s.count(dedup.Stats{Duplicates: 1})
		err = dedup.ErrParked
	default:
		s.count(dedup.Stats{Duplicates: 1})
		return dedup.Result{Duplicate: true, Value: earlier.result}, nil
	}
	return dedup.Result{}, fmt.Errorf("sqldedup: scope %q, id %q: %w", request.Scope, request.ID, err)
}

func (t *transaction) applyRequest(
	ctx context.Context, e *entry, fn func(context.Context, *Tx) ([]byte, error),
) (value []byte, err error) {
	err = t.guard(ctx, e, func() error {
		if value, err = fn(ctx, &t.Tx); err != nil {
			return err
		}
		return dedup.CheckSize("the value returned to Do", len(value), dedup.MaxValueSize)
	})
	if err != nil || value == nil {
		return nil, err
	}
	where := t.store.whereClaim(e)
	_, err = t.exec(ctx, fmt.Sprintf("UPDATE %s SET result = %s%s", t.store.dialect.claims, appendBytes(nil, value), where))
	return value, err
}
