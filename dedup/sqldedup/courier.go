package sqldedup

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// span is the indexes from start up to, but not including, end.
type span struct{ start, end int }

func (s span) middle() int { return (s.start + s.end) / 2 }

// applyFunc runs the user's function. It returns the prefix of fresh that it
// applied, which is never empty, or an error and the entries that may have caused it.
type applyFunc func(ctx context.Context, tx *Tx, fresh []*entry) (span, error)

// courier takes messages to the user's function in shared transactions, and
// finds the one to blame when such a transaction fails.
type courier struct {
	store *Store
	apply applyFunc
	// margin is how many times over the calls of apply should fit in Config.MaxTxTime.
	margin float64
	pacer  *pacer
	// stuck is the message that was running when a context last ended, or the
	// middle one if a batch was.
	stuck atomic.Pointer[claimKey]
}

// commitFunc finishes a prefix of entries, of one or more, in one transaction
// and returns it. With a *fault it returns the entries that may be to blame.
type commitFunc func(ctx context.Context, entries []*entry) (span, error)

// deliver commits entries in order, in as many transactions as it takes, and
// returns how many are done. A *fault is that of the next entry. With no error
// the rest were not reached in time.
func (c *courier) deliver(ctx context.Context, entries []*entry, commit commitFunc) (done int, err error) {
	var (
		start   = time.Now()
		limit   = c.pacer.maxRun
		end     = len(entries)
		failure error // of entries[end]
		hunting bool
	)
	for done < end {
		if done > 0 && !hunting && time.Since(start) > c.store.config.MaxTxTime {
			return done, nil
		}
		next := c.untilSuspect(entries[done:min(end, done+limit)])
		got, err := commit(ctx, next)
		if err == nil {
			done += got.end
			continue
		}
		f, blamed := errors.AsType[*fault](err)
		if !blamed {
			return done, err
		}
		if !hunting && len(next) > 1 {
			c.pacer.stumble()
		}
		hunting = true
		switch {
		case got == span{0, 1}:
			return done, err
		case ctx.Err() != nil:
			// Its predecessors cannot run again now, and it must not be blamed,
			// and perhaps parked, ahead of them. The search goes on in the next call.
			c.stuck.Store(&next[got.middle()].key)
			return done, errors.New("interrupted in a shared transaction: " + f.Error())
		case got.end-got.start == 1:
			end, failure = done+got.start, err
		default:
			limit = got.middle()
		}
	}
	return done, failure
}

// untilSuspect cuts entries before a message that has failed already, so that
// failing again it takes no others with it.
func (c *courier) untilSuspect(entries []*entry) []*entry {
	stuck := c.stuck.Load()
	for i := 1; i < len(entries); i++ {
		if e := entries[i]; e.message.Attempt() > 1 || stuck != nil && e.key == *stuck {
			return entries[:i]
		}
	}
	return entries
}

// transactPrefix is Store.transact for work on a prefix of entries. After a
// collision it gets half as many, since fewer locks meet fewer others.
func (c *courier) transactPrefix(
	ctx context.Context, entries []*entry, work func(*transaction, []*entry) (span, error),
) (got span, err error) {
	err = c.store.transact(ctx, func(t *transaction) error {
		if t.terms.collided {
			entries = entries[:(len(entries)+1)/2]
			c.pacer.collide()
		}
		got, err = work(t, entries)
		return err
	})
	return got, err
}

// applyGuarded runs the user's function on fresh, which is not empty.
func (c *courier) applyGuarded(ctx context.Context, t *transaction, fresh []*entry) (got span, err error) {
	start, applying := time.Now(), time.Duration(0)
	err = t.guard(ctx, fresh[0], func() error {
		got, err = c.apply(ctx, &t.Tx, fresh)
		applying = time.Since(start)
		return err
	})
	if err == nil || ctx.Err() != nil {
		c.pacer.measure(got.end, max(time.Duration(c.margin*float64(applying)), time.Since(start)))
	}
	f, blamed := errors.AsType[*fault](err)
	switch {
	case err == nil && fresh[0].called:
		err = t.forgetCalls(ctx, fresh[:got.end])
	case !blamed:
	case t.broken != nil && len(fresh) > 1:
		// The write may be any message's. Fewer of them will tell.
		got, f.retryInOrder = span{0, len(fresh)}, false
	case f.lost && ctx.Err() == nil:
		// An earlier message may have ignored the error that ended the transaction.
		got.start = 0
	}
	return got, err
}
