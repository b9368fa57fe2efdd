package storecontract

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

func onceTests() []test {
	return []test{
		{"RedeliveryAndResendAreSkipped", redeliveryAndResendAreSkipped},
		{"DoAndHandlerShareIDs", doAndHandlerShareIDs},
		{"DuplicateGetsTheFirstValue", duplicateGetsTheFirstValue},
		{"OversizeValueKeepsNothing", oversizeValueKeepsNothing},
		{"FailedMessageRunsAgain", failedMessageRunsAgain},
		{"FailedOrPanickingDoRunsAgain", failedOrPanickingDoRunsAgain},
		{"RivalCallsRunOnceAndAgree", rivalCallsRunOnceAndAgree},
		{"RivalTakesOverFromAFailure", rivalTakesOverFromAFailure},
		{"RivalHandlersKeepOrder", rivalHandlersKeepOrder},
	}
}

func redeliveryAndResendAreSkipped(f *fixture) {
	first := f.message("1", "10")
	f.deliver(f.store, first, f.message("2", "20"), first, f.message("1", "10"))
	equal(f, "stats", f.store.Stats(), dedup.Stats{Applied: 2, Duplicates: 2})

	restarted := f.open(Config{})
	f.deliver(restarted, first, f.message("3", "30"))
	equal(f, "stats after a restart", restarted.Stats(), dedup.Stats{Applied: 1, Duplicates: 1})
	f.wantEffects("1=10", "2=20", "3=30")
}

func doAndHandlerShareIDs(f *fixture) {
	viaDo, viaHandler := f.message("1", "10"), f.message("2", "20")
	_, err := f.store.Do(f.ctx, requestOf(viaDo), recording("via Do"))
	f.must(err)
	f.deliver(f.store, viaDo, viaHandler)
	result, err := f.store.Do(f.ctx, requestOf(viaHandler), f.never)
	f.must(err)
	equal(f, "result", result, dedup.Result{Duplicate: true})
	f.wantEffects("via Do", "2=20")
}

func duplicateGetsTheFirstValue(f *fixture) {
	other := f.open(Config{})
	for i, value := range [][]byte{nil, {}, []byte("receipt"), {0, 0xff, '\'', '\\', '\r', '\n'}, bytes.Repeat([]byte{0xfe}, dedup.MaxValueBytes)} {
		request := dedup.Request{ID: strconv.Itoa(i)}
		first, err := f.store.Do(f.ctx, request, func(Record) ([]byte, error) { return value, nil })
		f.must(err)
		second, err := other.Do(f.ctx, request, f.never)
		f.must(err)
		if first.Duplicate || !second.Duplicate || !bytes.Equal(first.Value, value) || !bytes.Equal(second.Value, value) {
			f.Errorf("for %.20q the first call got %t, %.20q and the second %t, %.20q",
				value, first.Duplicate, first.Value, second.Duplicate, second.Value)
		}
	}
}

func oversizeValueKeepsNothing(f *fixture) {
	request := dedup.Request{ID: "1"}
	_, err := f.store.Do(f.ctx, request, func(record Record) ([]byte, error) {
		return make([]byte, dedup.MaxValueBytes+1), record("too large")
	})
	f.wantError(err, dedup.ErrTooLarge)
	_, err = f.store.Do(f.ctx, request, recording("small"))
	f.must(err)
	f.wantEffects("small")
}

func failedMessageRunsAgain(f *fixture) {
	failure := errors.New("the warehouse is down")
	run := []*consumer.Message{f.message("1", "10"), f.message("2", "20"), f.message("3", "30")}
	f.wantError(offer(f.ctx, f.store.Handler(func(record Record, m *consumer.Message) error {
		if err := apply(record, m); err != nil || m.ID() != "2" {
			return err
		}
		return failure
	}), run...), failure)
	f.wantEffects("1=10")
	equal(f, "the state of the failed message", f.lookup(f.store, run[1])[0].State, dedup.Unclaimed)

	f.deliver(f.store, run[1:]...)
	f.wantEffects("1=10", "2=20", "3=30")
	equal(f, "stats", f.store.Stats(), dedup.Stats{Applied: 3})
}

func failedOrPanickingDoRunsAgain(f *fixture) {
	request, failure := dedup.Request{ID: "1"}, errors.New("declined")
	_, err := f.store.Do(f.ctx, request, func(record Record) ([]byte, error) {
		return []byte("failed"), errors.Join(record("failed"), failure)
	})
	f.wantError(err, failure)
	func() {
		defer func() { equal(f, "the panic is passed on", recover() == "boom", true) }()
		_, err := f.store.Do(f.ctx, request, func(record Record) ([]byte, error) {
			f.must(record("panicked"))
			panic("boom")
		})
		f.must(err)
	}()
	result, err := f.store.Do(f.ctx, request, recording("succeeded"))
	f.must(err)
	equal(f, "result", result, dedup.Result{Value: []byte("succeeded")})
	f.wantEffects("succeeded")
}

const rivals = 8

// race runs fn on each of several values of one store at once.
func (f *fixture) race(fn func(rival int, store Store) error) {
	f.Helper()
	var stores [rivals]Store
	for i := range stores {
		stores[i] = f.open(Config{})
	}
	var group errgroup.Group
	for i, store := range stores {
		group.Go(func() error { return fn(i, store) })
	}
	f.must(group.Wait())
}

func rivalCallsRunOnceAndAgree(f *fixture) {
	const ids = 20
	var (
		values [rivals][]string
		fresh  atomic.Int64
	)
	f.race(func(rival int, store Store) error {
		for id := range ids {
			result, err := store.Do(f.ctx, dedup.Request{ID: strconv.Itoa(id)}, recording(strconv.Itoa(id)+" by "+strconv.Itoa(rival)))
			if err != nil {
				return err
			}
			if values[rival] = append(values[rival], string(result.Value)); !result.Duplicate {
				fresh.Add(1)
			}
		}
		return nil
	})
	equal(f, "results that are no duplicates", fresh.Load(), ids)
	for _, got := range values {
		f.wantEffects(got...)
	}
}

func rivalTakesOverFromAFailure(f *fixture) {
	failure := errors.New("declined")
	var attempts, failed atomic.Int64
	f.race(func(_ int, store Store) error {
		_, err := store.Do(f.ctx, dedup.Request{ID: "1"}, func(record Record) ([]byte, error) {
			if err := record("once"); err != nil || attempts.Add(1) > rivals/2 {
				return nil, err
			}
			return nil, failure
		})
		if errors.Is(err, failure) {
			failed.Add(1)
			return nil
		}
		return err
	})
	equal(f, "failed calls", failed.Load(), rivals/2)
	f.wantEffects("once")
}

func rivalHandlersKeepOrder(f *fixture) {
	var (
		run     []*consumer.Message
		want    []string
		applied atomic.Int64
	)
	for i := range 60 {
		m := f.message(strconv.Itoa(i), "10")
		m.Key = []byte("one customer")
		run, want = append(run, m), append(want, m.ID()+"=10")
	}
	f.race(func(_ int, store Store) error {
		defer func() { applied.Add(store.Stats().Applied) }()
		return offer(f.ctx, store.Handler(apply), slices.Clone(run)...)
	})
	f.wantEffects(want...)
	equal(f, "messages counted as applied", applied.Load(), int64(len(run)))
}
