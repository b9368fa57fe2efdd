package scenario_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
)

// groupWorker is a member of either library.
type groupWorker struct {
	handled atomic.Int64
	leave   func() error
}

func (s *groupScene) joinOurs() *groupWorker {
	w := new(groupWorker)
	w.leave = s.run(consumer.Config{}, func(ctx context.Context, m *consumer.Message) error {
		w.handled.Add(1)
		return s.apply(ctx, m)
	}).Close
	return w
}

func (s *groupScene) joinKafkaGo() *groupWorker {
	s.Coordinator(s.t, s.group)
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: s.Addrs(), GroupID: s.group, Topic: s.topic,
		HeartbeatInterval: 200 * time.Millisecond, JoinGroupBackoff: 100 * time.Millisecond, MaxWait: 100 * time.Millisecond,
	})
	ctx, cancel := context.WithCancel(s.ctx)
	w := new(groupWorker)
	var loop sync.WaitGroup
	loop.Go(func() {
		for ctx.Err() == nil {
			// kafka-go reports each failed join and commit, and goes on. The audit finds what that costs.
			if m, err := reader.FetchMessage(ctx); err == nil && s.record(m) == nil {
				w.handled.Add(1)
				_ = reader.CommitMessages(ctx, m)
			}
		}
	})
	w.leave = sync.OnceValue(func() error {
		cancel()
		loop.Wait()
		return reader.Close()
	})
	s.t.Cleanup(func() { _ = w.leave() })
	return w
}

// awaitWork sends until each of workers has handled something new, and the group has committed it all.
func (s *groupScene) awaitWork(workers ...*groupWorker) {
	s.t.Helper()
	for _, w := range workers {
		before := w.handled.Load()
		s.until("a member has work", func() bool {
			s.send(32, 32) // these keys reach every partition
			return w.handled.Load() > before
		})
	}
	s.awaitNoLag()
}

func TestGroupIsSharedWithKafkaGoWhicheverLeads(t *testing.T) {
	t.Parallel()
	for _, weLead := range []bool{true, false} {
		t.Run(fmt.Sprint("weLead=", weLead), func(t *testing.T) {
			eachGroupScene(t, 2, func(_ *testing.T, s *groupScene) {
				joinFirst, joinSecond := s.joinOurs, s.joinKafkaGo
				if !weLead {
					joinFirst, joinSecond = joinSecond, joinFirst
				}
				leader := joinFirst()
				s.awaitWork(leader)
				follower := joinSecond()
				s.until("each has a partition", func() bool {
					return s.log.Count(`strategy=range partitions="[{Topic:`+s.topic+` Number:0}]"`)+s.log.Count(`strategy=range partitions="[{Topic:`+s.topic+` Number:1}]"`) > 0
				})
				s.awaitWork(follower, leader)
				s.wantEachOnce()
			})
		})
	}
}

// kafka-go repeats what it has fetched when a rebalance comes, so effects are
// checked for loss and order alone.
func TestLiveKafkaGoGroupRollsOverToOursAndBack(t *testing.T) {
	eachGroupScene(t, 4, func(t *testing.T, s *groupScene) {
		workers := []*groupWorker{s.joinKafkaGo(), s.joinKafkaGo()}
		s.awaitWork(workers...)
		for _, join := range []func() *groupWorker{s.joinOurs, s.joinOurs, s.joinKafkaGo, s.joinKafkaGo} {
			s.send(32, 32)
			s.must(workers[0].leave())
			workers = []*groupWorker{workers[1], join()}
			s.awaitWork(workers[1], workers[0])
		}
		t.Logf("%d effects were repeated", s.repeats())
		if s.log.Count("strategy=range") == 0 || s.log.Count("strategy=cooperative-sticky") == 0 {
			t.Error("the group did not use both strategies")
		}
	})
}
