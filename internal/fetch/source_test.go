package fetch

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const testRefresh = 5 * time.Second

// idleSource has all the streams of its fetcher, and is not running.
func idleSource(streams int, sated *bool) *source {
	s := &source{fetcher: New(Config{PartitionBytes: 1 << 20, RefreshEvery: testRefresh, Sated: func() bool { return *sated }})}
	for number := range int32(streams) {
		s.routes = append(s.routes, route{Stream: s.fetcher.Open("orders", number, Position{}, AtStart)})
	}
	return s
}

func TestManyPartitionsShareWhatIsAskedFor(t *testing.T) {
	for _, c := range []struct{ streams, largest, want int }{
		{6, 0, 1 << 20}, {1024, 1000, 32 << 10}, {1024, 100_000, 200_000}, {1024, 5 << 20, 1 << 20}, {10_000, 0, leastShare},
	} {
		if got := idleSource(c.streams, new(false)).fetcher.share(c.largest); got != c.want {
			t.Errorf("%+v: the share is %d", c, got)
		}
	}
}

func TestPollIsLongOnlyIfItLeavesNoStreamOut(t *testing.T) {
	s := idleSource(2, new(false))
	if due, wait := s.due(); len(due) != 2 || wait != testRefresh {
		t.Errorf("%d streams are due for %v", len(due), wait)
	}
	s.routes[0].put(Chunk{Bytes: 1 << 20}, time.Now().Add(-time.Hour))
	if due, wait := s.due(); len(due) != 1 || wait != longestPoll {
		t.Errorf("with one full, %d streams are due for %v", len(due), wait)
	}
}

func TestStreamIsLeftOutOnceItHasReachedItsStop(t *testing.T) {
	s := idleSource(1, new(false))
	s.routes[0].StopAt(10)
	for _, c := range []struct{ reached, want int }{{9, 1}, {10, 0}} {
		s.routes[0].put(Chunk{Bytes: 1, Next: Position{Offset: int64(c.reached)}}, time.Now())
		if due, _ := s.due(); len(due) != c.want {
			t.Errorf("at offset %d, %d streams are due, want %d", c.reached, len(due), c.want)
		}
	}
}

func TestSatedReaderGetsNothingAndDoesNotCountAsStarved(t *testing.T) {
	s := idleSource(1, new(true))
	s.routes[0].content(time.Now().Add(-time.Hour))
	if due, _ := s.due(); len(due) > 0 || s.routes[0].Starved() >= time.Hour {
		t.Errorf("%d streams are due, and one has starved for %v", len(due), s.routes[0].Starved())
	}
}

func TestEachPartitionThatTheLimitsKeepOutComesFirstInTurn(t *testing.T) {
	s := idleSource(50, new(false))
	// Three have data, in batches so large that only the first of them gets any.
	for _, want := range []int32{7, 20, 41, 7} {
		due, _ := s.due()
		answers, served := kmsg.FetchResponseTopic{Topic: "orders"}, int32(-1)
		for _, r := range due {
			answer := kmsg.FetchResponseTopicPartition{Partition: r.partition}
			if r.partition == 7 || r.partition == 20 || r.partition == 41 {
				if answer.LastStableOffset = 1000; served < 0 {
					answer.RecordBatches, served = batchAt(r.next.Offset), r.partition
				}
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		if err := s.distribute(t.Context(), due, &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{answers}}); err != nil || served != want {
			t.Fatalf("partition %d was served, want %d: %v", served, want, err)
		}
	}
}
