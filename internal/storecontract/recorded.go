package storecontract

import (
	"context"
	"time"

	"github.com/onceward/onceward/dedup"
)

func retentionIsRecordedByUseAndNotByOpening(f *fixture) {
	recorded := func(name string) time.Duration {
		got, err := f.open(Config{Name: name}).RecordedRetention(f.ctx)
		f.must(err)
		return got
	}
	for name, use := range map[string]func(Store) (stop func()){
		"Do": func(store Store) func() {
			_, err := store.Do(f.ctx, dedup.Request{ID: "1"}, recording("1"))
			f.must(err)
			return func() {}
		},
		"Maintain": func(store Store) func() {
			ctx, cancel := context.WithCancel(f.ctx)
			ended := make(chan error, 1)
			go func() { ended <- store.Handler(apply).Maintain(ctx, []string{topic}) }()
			return func() {
				cancel()
				f.must(<-ended)
			}
		},
	} {
		equal(f, "the retention of a new store", recorded(name), 0)
		_, err := f.open(Config{Name: name, Retention: time.Hour}).Prune(f.ctx)
		f.must(err)
		f.open(Config{Name: name, Retention: time.Minute})
		equal(f, "the retention after Prune and mere opening", recorded(name), time.Hour)

		for _, want := range []time.Duration{48 * time.Hour, 0} {
			stop := use(f.open(Config{Name: name, Retention: want}))
			f.await(name+" to record "+want.String(), func() bool { return recorded(name) == want })
			stop()
		}
	}
}
