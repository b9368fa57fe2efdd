package server

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

// leading returns the partitions of a topic that node 1 leads and node 2 follows, and a way to give one a record.
func leading(t *testing.T, id controller.TopicID, partitions int) (partition func(int32) *replica.Partition, write func(int32)) {
	both := []int32{1, 2}
	set, err := replica.Open(replica.Config{Self: 1, Nodes: both, FS: disk.Dir(t.TempDir()), NoSync: true, Logger: slog.New(slog.DiscardHandler)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	led := slices.Repeat([]controller.Partition{{Replicas: both, ISR: both, Leader: 1, LeaderEpoch: 1}}, partitions)
	set.Apply(&controller.Image{Topics: map[string]*controller.Topic{"orders": {Name: "orders", ID: id, Partitions: led}}}, false)
	partition = func(index int32) *replica.Partition {
		return set.Partition(controller.PartitionID{Topic: id, Index: index})
	}
	return partition, func(index int32) {
		var b record.Builder
		b.Add(&record.Record{})
		if _, err := partition(index).Append(b.Finish(record.NoStamp()), replica.Terms{LeaderEpoch: 1}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFollowerHearsOnlyOfPartitionsWithNewsAndOnceForEachRequest(t *testing.T) {
	id := controller.TopicID{1}
	partition, write := leading(t, id, 3)
	type news struct {
		index   int32
		hw      int64
		batches bool
	}
	const long = 10 * watermarkMillis
	var f feed
	find := &lookup{view: new(quorum.View)}
	round := func(epoch int32, offsets map[int32]int64, want ...news) (wait int32) {
		t.Helper()
		req := peer.NewFetch()
		req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 1
		req.SessionEpoch, req.Topics = epoch, []kmsg.FetchRequestTopic{{TopicID: id}}
		for index, offset := range offsets {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.LogStartOffset, p.PartitionMaxBytes = index, offset, 0, 1<<20
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
		}
		req.MaxWaitMillis = long
		f.hear(req)
		for _, w := range f.due(req) {
			if w.partition = partition(w.result.Partition); w.unchanged(find.view) {
				continue
			}
			if _, err := w.read(find, f.watcher, &tally{limit: 1 << 20}); err != nil {
				t.Fatal(err)
			}
		}
		var got []news
		for _, topic := range f.answer(req).Topics {
			for _, p := range topic.Partitions {
				got = append(got, news{p.Partition, p.HighWatermark, len(p.RecordBatches) > 0})
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		return req.MaxWaitMillis
	}
	round(peer.Afresh, map[int32]int64{0: 0, 1: 0, 2: 0})
	write(1)
	round(peer.Onward, nil, news{1, 0, true})
	write(1)
	round(peer.Onward, nil)
	round(peer.Onward, map[int32]int64{1: 1}, news{1, 1, true})
	unaware := round(peer.Onward, map[int32]int64{1: 2}, news{1, 2, false})
	if aware := round(peer.Onward, map[int32]int64{1: 2}); unaware != watermarkMillis || aware != long {
		t.Errorf("it waits %d ms for the watermark, and %d ms once it has it", unaware, aware)
	}
	write(2)
	round(peer.Afresh, map[int32]int64{0: 0})
}

func TestBusyPartitionsTakeTurnsInAFollowersAnswersHoweverManyAreIdle(t *testing.T) {
	const partitions, busy = 50, 3
	id := controller.TopicID{1}
	partition, write := leading(t, id, partitions)
	req := peer.NewFetch()
	req.ReplicaState.ID, req.Topics = 2, []kmsg.FetchRequestTopic{{TopicID: id}}
	for index := range int32(partitions) {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.LogStartOffset, p.PartitionMaxBytes = index, 0, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	for index := range int32(busy) {
		write(index)
	}
	var f feed
	var served []int32
	for range 3 * busy {
		f.hear(req)
		roomForOne := tally{limit: 1}
		for _, w := range f.due(req) {
			w.partition = partition(w.result.Partition)
			if _, err := w.read(&lookup{view: new(quorum.View)}, f.watcher, &roomForOne); err != nil {
				t.Fatal(err)
			}
		}
		served = append(served, f.answer(req).Topics[0].Partitions[0].Partition)
	}
	for turn := range slices.Chunk(served, busy) {
		if !slices.Equal(slices.Sorted(slices.Values(turn)), []int32{0, 1, 2}) {
			t.Fatalf("served %v", served)
		}
	}
}
