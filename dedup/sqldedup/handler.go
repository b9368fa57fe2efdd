package sqldedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/internal/telemetry"
)

// Handler returns what consumer.Run needs to apply each message once with fn.
//
// fn is not called for duplicates and conflicts. Many messages share a
// transaction, in log order, each seeing the writes of those before. If fn fails
// or panics, the transaction is rolled back and the earlier messages run again.
// So fn may run more than once for a message: only its writes through tx are once.
func (s *Store) Handler(fn func(ctx context.Context, tx *Tx, m *consumer.Message) error) consumer.Handler {
	maxRun := s.config.MaxBatch
	if s.dialect.snapshot {
		maxRun = 1
	}
	// Aiming below the limit makes it rare that claims must be given back.
	return s.newHandler(maxRun, s.maxTransactions(), 1.5, s.oneByOne("handler", func(ctx context.Context, tx *Tx, e *entry) error {
		return e.observe(ctx, telemetry.Process, func(ctx context.Context) error { return fn(ctx, tx, e.message) })
	}))
}

// oneByOne calls fn for each entry until Config.MaxTxTime has passed. who names it if it panics.
func (s *Store) oneByOne(who string, fn func(context.Context, *Tx, *entry) error) applyFunc {
	return func(ctx context.Context, tx *Tx, fresh []*entry) (span, error) {
		start := time.Now()
		for i, e := range fresh {
			if i > 0 && time.Since(start) > s.config.MaxTxTime {
				return span{0, i}, nil
			}
			if err := recovering(who, func() error { return fn(ctx, tx, e) }); err != nil {
				return span{i, i + 1}, err
			}
			if err := tx.spill(ctx); err != nil {
				return span{i, i + 1}, err
			}
		}
		return span{0, len(fresh)}, nil
	}
}

// BatchHandler is Handler for a function that takes all the fresh messages of a
// transaction at once, in log order, and so can merge their statements. fresh
// is never empty. If fn fails, it is called with ever fewer of the messages until
// the one at fault is found; the others are applied.
func (s *Store) BatchHandler(fn func(ctx context.Context, tx *Tx, fresh []*consumer.Message) error) consumer.Handler {
	apply := func(ctx context.Context, tx *Tx, fresh []*entry) (span, error) {
		messages := make([]*consumer.Message, len(fresh))
		for i, e := range fresh {
			messages[i] = e.message
		}
		return span{0, len(fresh)}, recovering("handler", func() error {
			return observeBatch(ctx, fresh, func(ctx context.Context) error { return fn(ctx, tx, messages) })
		})
	}
	return s.newHandler(s.config.MaxBatch, s.maxTransactions(), 1, apply)
}

func recovering(who string, fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%s panicked: %v\n%s", who, value, debug.Stack())
		}
	}()
	return fn()
}

type handler struct {
	store *Store
	// Retries have a pace of their own, or failing parked messages would slow all others.
	live, retries *courier
	// wake tells Maintain that a key may be due.
	wake chan struct{}
	room room
	// These are set for an EffectHandler, whose runs have one message.
	call                  callFunc
	announcing, recording *gatherer
}

// maxTransactions is how many can be of use at once.
func (s *Store) maxTransactions() int {
	if s.dialect.singleWriter {
		return 1
	}
	return min(s.dialect.workers, cmp.Or(s.db.Stats().MaxOpenConnections, maxWorkers))
}

func (s *Store) newHandler(maxRun, workers int, margin float64, apply applyFunc) *handler {
	txTime := s.config.MaxTxTime
	return &handler{
		store:   s,
		live:    &courier{store: s, apply: apply, margin: margin, pacer: newPacer(maxRun, workers, txTime)},
		retries: &courier{store: s, apply: apply, margin: margin, pacer: newPacer(maxRun, 1, txTime)},
		wake:    make(chan struct{}, 1),
		room:    room{store: s},
	}
}

// Pace implements consumer.Handler.
func (h *handler) Pace() consumer.Pace { return h.live.pacer.pace(time.Now()) }

// Handle implements consumer.Handler. It finishes a prefix of run, and so keeps
// whatever order the consumer was asked for.
func (h *handler) Handle(ctx context.Context, run []*consumer.Message) []error {
	entries := make([]*entry, 0, len(run))
	var refusal error
	for _, m := range run {
		if refusal = checkTopic(m); refusal != nil {
			break
		}
		entries = append(entries, h.store.newEntry(m))
	}

	commit := h.commitRun
	if h.call != nil {
		commit = h.commitEffect
	}
	h.room.check(ctx, h.live.pacer)
	call := h.live.pacer.begin(time.Now())
	done, err := h.live.deliver(ctx, entries, commit)
	h.live.pacer.end(time.Now(), call, done)
	if done == len(run) {
		return nil
	}

	results := make([]error, len(run))
	for i := done; i < len(run); i++ {
		results[i] = consumer.ErrNotReached
	}
	if f, blamed := errors.AsType[*fault](err); blamed {
		results[done] = f.cause
	} else if err != nil {
		// Every key must back off, or the rest of the run would be back at once.
		told := make(map[keyHash]bool)
		for i := done; i < len(run); i++ {
			if key := hashKey(run[i]); !told[key] {
				results[i], told[key] = outage(err), true
			}
		}
	} else if done == len(entries) {
		results[done] = refusal
	}
	return results
}

// Park implements consumer.Handler. A message that another owner has applied or
// parked meanwhile is left as it is.
func (h *handler) Park(ctx context.Context, m *consumer.Message, cause error) error {
	if err := checkTopic(m); err != nil {
		return err
	}
	e := h.store.newEntry(m)
	if e.cause == nil {
		e.cause = cause
	}
	if e.cause == nil {
		e.cause = errors.New("parked with no cause given")
	}
	_, err := h.commitRun(ctx, []*entry{e})
	if f, blamed := errors.AsType[*fault](err); blamed {
		return f.cause
	} else if err != nil {
		return outage(err)
	}
	return nil
}

// checkTopic refuses a topic that is longer than any that Kafka allows.
func checkTopic(m *consumer.Message) error {
	if err := limits.CheckBytes("topic", len(m.Topic), dedup.MaxScopeBytes); err != nil {
		return consumer.Permanent(fmt.Errorf("sqldedup: %w: %w", consumer.ErrCannotPark, err))
	}
	return nil
}
