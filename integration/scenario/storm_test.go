package scenario_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
)

// The storm: a member fetches more than it can handle before the next rebalance,
// its commit is refused, and the next owner starts on the same messages.
func TestSlowHandlersAndARollingRestartMakeProgressThroughout(t *testing.T) {
	eachGroupScene(t, 6, func(t *testing.T, s *groupScene) {
		s.send(3000, 30) // one fetch, and minutes of work
		var hurry atomic.Bool
		join := func() *consumer.Consumer {
			var worked atomic.Bool
			c := s.run(consumer.Config{}, func(ctx context.Context, m *consumer.Message) error {
				if !hurry.Load() {
					time.Sleep(time.Duration(1200+m.Offset%4*200) * time.Millisecond) // longer than between heartbeats
				}
				worked.Store(true)
				return s.apply(ctx, m)
			})
			s.until("the new member has finished a message", worked.Load)
			return c
		}
		committed := func() (sum int64) {
			for _, offset := range s.Committed(t, s.group, s.topic) {
				sum += offset
			}
			return sum
		}
		for _, old := range []*consumer.Consumer{join(), join()} {
			before := committed()
			s.must(old.Close())
			join()
			s.until("the offsets have moved on", func() bool { return committed() > before })
		}
		if s.applied() == s.sent {
			t.Fatal("the backlog did not outlast the restart")
		}
		hurry.Store(true)
		s.wantEachOnce()
		if n := s.log.Count("went on without") + s.log.Count("may come again"); n > 0 {
			t.Errorf("%d members were expelled or had a commit fail", n)
		}
	})
}
