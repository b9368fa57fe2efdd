package replica

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/record"
)

// latest is the leader epoch in which the tests fetch.
const latest = 999

// replicaOf returns a node's replica once node 1 leads, in the latest epoch. It has a record of each of the given epochs.
func replicaOf(t *testing.T, node int32, epochs ...int32) *Partition {
	set, err := Open(Config{Self: node, FS: disk.Dir(t.TempDir()), NoSync: true, Logger: slog.Default()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	lead := func(leader, epoch int32) {
		both := []int32{1, 2}
		set.Apply(&controller.Image{Topics: map[string]*controller.Topic{
			"orders": {Name: "orders", Partitions: []controller.Partition{{Replicas: both, ISR: both, Leader: leader, LeaderEpoch: epoch}}},
		}}, false)
	}
	for _, epoch := range epochs {
		lead(node, epoch)
		var builder record.Builder
		builder.Add(&record.Record{})
		if _, err := set.Partition(controller.PartitionID{}).Append(builder.Finish(record.NoStamp()), Terms{LeaderEpoch: epoch}); err != nil {
			t.Fatal(err)
		}
	}
	lead(1, latest)
	return set.Partition(controller.PartitionID{})
}

// fetchOnce carries one fetch to the leader, and its answer back.
func fetchOnce(t *testing.T, leader, follower *Partition) Fetched {
	t.Helper()
	f := followed{follower, latest}
	want, _ := f.nextFetch()
	got, err := leader.Read(Fetch{
		Follower: &controller.Registration{Node: 2}, LeaderEpoch: latest, Offset: want.FetchOffset, LastEpoch: want.LastFetchedEpoch, MaxBytes: 1 << 20,
	}, nil)
	answer := kmsg.NewFetchResponseTopicPartition()
	if answer.HighWatermark = got.HighWatermark; got.Diverging != nil {
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = got.Diverging.Epoch, got.Diverging.End
	}
	if err == nil {
		err = (&transfer{followed: f, answer: &answer}).store(peer.Portion{Bytes: got.Batches, Whole: true})
	}
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestFollowerCutsByTheLeadersEpochsAndCountsOnlyOnceItAgrees(t *testing.T) {
	for name, c := range map[string]struct {
		leader, follower []int32
		// cuts are the follower's ends after each answer that tells of a divergence.
		cuts []int64
	}{
		"all that is above its watermark stays": {[]int32{1, 1, 2}, []int32{1, 1, 2}, nil},
		"a longer epoch is cut to the leader's": {[]int32{1, 1, 2, 2}, []int32{1, 1, 1}, []int64{2}},
		"an epoch that it never had":            {[]int32{1, 2, 2, 4}, []int32{1, 1, 3}, []int64{2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			leader, follower := replicaOf(t, 1, c.leader...), replicaOf(t, 2, c.follower...)
			if end := follower.log.End(); end != int64(len(c.follower)) || follower.hw != 0 {
				t.Fatalf("before it has asked, the follower ends at %d with watermark %d", end, follower.hw)
			}
			var cuts []int64
			for len(cuts) <= len(c.cuts) && fetchOnce(t, leader, follower).Diverging != nil {
				if cuts = append(cuts, follower.log.End()); leader.hw != 0 {
					t.Fatalf("a diverging fetch raised the watermark to %d", leader.hw)
				}
			}
			fetchOnce(t, leader, follower)
			if !slices.Equal(cuts, c.cuts) || leader.hw != int64(len(c.leader)) || !slices.Equal(follower.log.RecentEpochs(9), leader.log.RecentEpochs(9)) {
				t.Errorf("cut at %v, to epochs %v and watermark %d", cuts, follower.log.RecentEpochs(9), leader.hw)
			}
		})
	}
}

func TestFollowerInAForgottenEpochKeepsWhatWasAcknowledgedUntilItStartsOver(t *testing.T) {
	const agreed = 3
	var epochs []int32
	for epoch := range int32(2 * log.KeptEpochs) {
		epochs = append(epochs, epoch)
	}
	leader := replicaOf(t, 1, epochs...)
	if err := leader.log.DeleteBefore(leader.log.End()); err != nil || leader.log.EpochAt(agreed) != log.NoEpoch {
		t.Fatalf("the leader still knows epoch %d, %v", leader.log.EpochAt(agreed), err)
	}
	for _, stranded := range []int{0, 5, 3 * log.KeptEpochs} {
		follower := replicaOf(t, 2, slices.Concat(epochs[:agreed], slices.Repeat(epochs[agreed-1:agreed], stranded))...)
		if follower.log.End() > log.KeptEpochs {
			fetchOnce(t, leader, follower)
		}
		want, _ := followed{follower, latest}.nextFetch()
		_, err := leader.Read(Fetch{Follower: &controller.Registration{Node: 2}, LeaderEpoch: latest, Offset: want.FetchOffset, LastEpoch: want.LastFetchedEpoch}, nil)
		if !errors.Is(err, kafka.OffsetOutOfRange) || want.FetchOffset < agreed {
			t.Errorf("with %d stranded records, it asks from %d and gets %v", stranded, want.FetchOffset, err)
		}
	}
}

// The controller may grant a proposal whose answer is late, and then elect the node that it added.
func TestUnansweredProposalIsNeverTakenBack(t *testing.T) {
	s := newISR(1, 2, state(0, 1, 2), 0, start)
	s.fetch(3, 5, 5, 5, 0)
	asked := slices.Clone(s.proposed)
	s.fetch(2, 9, 9, 5, time.Hour)
	s.dropLaggards(9, lag, image, start.Add(time.Hour))
	s.onState(state(0, 1, 2))
	if len(asked) != 3 || !slices.Equal(s.proposed, asked) {
		t.Errorf("proposed %v, and then %v", asked, s.proposed)
	}
	expectWatermark(t, s, 9, 5)
}
