package replica

import "context"

// brakes is what Config.FS also has on a simulated machine, which holds a node up before
// each of a follower's fetches and each round of syncs. They are called with no lock held,
// since simulated time stands still while a goroutine waits for one.
type brakes interface {
	BeforeFetch(context.Context)
	BeforeSync(context.Context)
}

func (s *Set) beforeFetch(ctx context.Context) {
	if b, ok := s.FS.(brakes); ok {
		b.BeforeFetch(ctx)
	}
}

func (s *Set) beforeSync(ctx context.Context) {
	if b, ok := s.FS.(brakes); ok {
		b.BeforeSync(ctx)
	}
}
