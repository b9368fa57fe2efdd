package sqldedup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
)

// ErrNotParked means that no message of this store is parked under that Seq.
// It may have been applied or discarded meanwhile.
var ErrNotParked = errors.New("no such message is parked")

// Retry has the parked message with this Seq tried again, even if its failure was
// permanent, as soon as it is the first of its key. It returns once that is
// stored: the work is done by a running consumer of the topic, in any process,
// and the messages behind it follow in order.
//
// If the message is being tried just now, Retry waits for the outcome.
func (s *Store) Retry(ctx context.Context, seq int64) error {
	return s.resolve(ctx, seq, "retry", stateParked, func(*transaction, Parked) error { return nil })
}

// RetryWith is Retry with value in place of the message's own. The claim keeps the
// first fingerprint, so a redelivery of the original is still a duplicate.
func (s *Store) RetryWith(ctx context.Context, seq int64, value []byte) error {
	return s.resolve(ctx, seq, "correct and retry", stateParked, func(t *transaction, p Parked) error {
		p.Message.Value = value
		if err := limits.CheckBytes("message", keptSize(&p.Message), s.dialect.keptLimit); err != nil {
			return err
		}
		_, err := t.direct.ExecContext(ctx, "UPDATE onceward_parked SET payload = ? WHERE seq = ?", value, seq)
		return err
	})
}

// Discard drops the parked message with this Seq for good, and lets those behind it
// go on. Its id stays claimed, so a redelivery is a duplicate. Like Retry, it waits
// for a try in progress. It cannot undo the call of an EffectHandler.
func (s *Store) Discard(ctx context.Context, seq int64) error {
	return s.resolve(ctx, seq, "discard", stateDiscarded, func(t *transaction, p Parked) error {
		if err := t.forgetCalls(ctx, []*entry{p.entry()}); err != nil {
			return err
		}
		_, err := t.exec(ctx, fmt.Sprintf("DELETE FROM onceward_parked WHERE seq = %d", seq))
		return err
	})
}

// resolve runs edit under the locks of a parked message's claim and key, and makes the key due.
func (s *Store) resolve(ctx context.Context, seq int64, verb string, state claimState, edit func(*transaction, Parked) error) error {
	page, _, err := parkedTable().page(ctx, s, fmt.Sprintf(" WHERE store = %s AND seq = %d", s.name, seq), new(stride), 1)
	if err == nil && len(page) == 0 {
		err = errOvertaken
	}
	if err == nil {
		err = s.transact(ctx, func(t *transaction) error { return t.resolve(ctx, page[0], state, edit) })
	}
	switch {
	case err == nil:
		s.log(ctx, slog.LevelInfo, "asked to "+verb+" a parked message", page[0])
		return nil
	case errors.Is(err, errOvertaken):
		err = ErrNotParked
	case !errors.Is(err, dedup.ErrTooLarge):
		err = fmt.Errorf("%w: %w", dedup.ErrUnavailable, err)
	}
	return fmt.Errorf("sqldedup: %s parked message %d: %w", verb, seq, err)
}

func (t *transaction) resolve(ctx context.Context, p Parked, state claimState, edit func(*transaction, Parked) error) error {
	e := p.entry()
	t.witness = &e.key
	if err := t.takeParked(ctx, []*entry{e}, state); err != nil {
		return err
	}
	q := queueOf(e.message)
	if err := t.lockKey(ctx, q); err != nil {
		return err
	}
	// The new revision voids a retry that read the row before this.
	found, err := t.exec(ctx, fmt.Sprintf("UPDATE onceward_parked SET permanent = 0, may_be_copy = 0, revision = revision + 1 WHERE seq = %d", p.Seq))
	switch {
	case err != nil:
		return err
	case found == 0:
		return errOvertaken
	}
	if err := edit(t, p); err != nil {
		return err
	}
	return t.reschedule(ctx, q.hash)
}
