package sqlcontract

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func rivalTests() []test {
	return []test{{"RivalOwnersApplyEachMessageOnceInOrder", bothHandlers(rivalOwnersApplyEachMessageOnceInOrder)}}
}

// Seed returns ONCEWARD_SEED, or else a random number, and prints it.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed := rand.Uint64()
	if text := os.Getenv("ONCEWARD_SEED"); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		Must(t, err)
	}
	t.Logf("ONCEWARD_SEED=%d", seed)
	return seed
}

// Three owners work through one partition at once, as if none had heard of the
// rebalances. Handlers fail at random, and the owners park at random.
func rivalOwnersApplyEachMessageOnceInOrder(t *testing.T, f *Fixture) {
	const owners, size = 3, 150
	seed := Seed(t)
	random := rand.New(rand.NewPCG(seed, 0))
	var ids, log []string
	for i := range size {
		ids = append(ids, fmt.Sprintf("%c%d", 'a'+random.IntN(6), i))
		log = append(log, ids[i])
		if random.IntN(5) == 0 {
			log = append(log, ids[random.IntN(len(ids))]+[]string{"", "=other"}[random.IntN(2)])
		}
	}

	var mu sync.Mutex
	flaky := func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		mu.Lock()
		fails := random.IntN(20) == 0
		mu.Unlock()
		if err := Record(ctx, tx, m); err != nil || !fails {
			return err
		}
		return errDownstream
	}
	var (
		handlers []consumer.Handler
		group    sync.WaitGroup
		finished = make(chan error, owners)
	)
	defer group.Wait()
	for i := range uint64(owners) {
		f.Reopen(sqldedup.Config{})
		handlers = append(handlers, f.Handler(flaky))
		h, dice := handlers[i], rand.New(rand.NewPCG(seed, i+1))
		group.Go(func() { finished <- own(t.Context(), h, Messages(strings.Join(log, " ")), dice) })
	}
	f.MaintainUntil(func() bool { return len(finished) == owners && f.drained() }, handlers...)
	for range owners {
		Must(t, <-finished)
	}

	byKey := func(a, b string) int { return int(a[0]) - int(b[0]) }
	effects := f.Effects()
	slices.SortStableFunc(effects, byKey)
	slices.SortStableFunc(ids, byKey)
	Equal(t, "effects by key", effects, ids)
	conflicts := slices.DeleteFunc(log, func(word string) bool { return !strings.Contains(word, "=") })
	slices.Sort(conflicts)
	Equal(t, "conflicts", len(f.conflicts()), len(slices.Compact(conflicts)))
}

func own(ctx context.Context, h consumer.Handler, log []*consumer.Message, dice *rand.Rand) error {
	for len(log) > 0 && ctx.Err() == nil {
		var (
			done int
			err  error
		)
		if dice.IntN(6) > 0 {
			done, err = Handle(ctx, h, log[:1+dice.IntN(min(len(log), 20))])
		} else if err = h.Park(ctx, log[0], errDownstream); err == nil {
			done = 1
		}
		if err != nil && !errors.Is(err, errDownstream) && !errors.Is(err, dedup.ErrUnavailable) {
			return err
		}
		log = log[done:]
	}
	return nil
}
