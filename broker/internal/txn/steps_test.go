package txn

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
)

// slowLog is a coordinator's log, whose one follower fetches only when it is told to.
type slowLog struct {
	t   *testing.T
	set *replica.Set
}

func newSlowLog(t *testing.T) slowLog {
	set, err := replica.Open(replica.Config{Self: 1, FS: disk.Dir(t.TempDir()), NoSync: true, Logger: slog.Default()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	both := []int32{1, 2}
	set.Apply(&controller.Image{Topics: map[string]*controller.Topic{
		"state": {Name: "state", Partitions: []controller.Partition{{Replicas: both, ISR: both, Leader: 1}}},
	}}, false)
	return slowLog{t, set}
}

func (l slowLog) find(int32) *replica.Partition { return l.set.Partition(controller.PartitionID{}) }

// end is the log's, once every goroutine waits.
func (l slowLog) end() int64 {
	synctest.Wait()
	leading, _ := l.find(0).Leading(replica.AnyEpoch)
	return leading.End
}

func (l slowLog) replicate() {
	if _, err := l.find(0).Read(replica.Fetch{Follower: &controller.Registration{Node: 2}, Offset: l.end(), LastEpoch: log.NoEpoch}, nil); err != nil {
		l.t.Fatal(err)
	}
	synctest.Wait()
}

func TestDecisionMarkersAndCompletionEachWaitForTheOneBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, asked, marked := newSlowLog(t), make(chan replica.Ending, 1), make(chan error)
		c := New(l.find, func(_ context.Context, e replica.Ending, _ []controller.PartitionID, _ func() bool) error {
			asked <- e
			return <-marked
		}, slog.Default())
		done := make(chan error, 1)
		go func() {
			p, err := c.Init(t.Context(), "id", nobody, time.Minute)
			err = errors.Join(err, c.Enroll(t.Context(), Enrolment{ID: "id", Producer: p, Partitions: partitions}))
			_, ending := c.End(t.Context(), "id", p, true, true)
			done <- errors.Join(err, ending)
		}()
		l.replicate() // the producer
		l.replicate() // its partitions
		const decided = 3
		if end := l.end(); end != decided || len(asked) > 0 {
			t.Errorf("before the decision has replicated: %d records, and %d markers", end, len(asked))
		}
		l.replicate()
		if end := l.end(); end != decided || len(asked) != 1 {
			t.Errorf("before the markers have replicated: %d records, and %d markers", end, len(asked))
		}
		close(marked)
		if err := <-done; err != nil || l.end() != decided+1 {
			t.Errorf("%d records at the end, %v", l.end(), err)
		}
	})
}

// Taking the id for a new one would hand out a producer that fences nobody.
func TestLoadingCoordinatorNeverTakesAnIDForNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newSlowLog(t)
		go func() { _, _ = New(l.find, nil, slog.Default()).Init(t.Context(), "id", nobody, time.Minute) }()
		l.end()
		successor := New(l.find, nil, slog.Default())
		if _, err := successor.Init(t.Context(), "id", nobody, time.Minute); !errors.Is(err, kafka.GroupLoadInProgress) {
			t.Errorf("before the log has committed: %v", err)
		}
		l.replicate()
	})
}
