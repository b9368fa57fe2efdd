package consumer_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/wire"
)

func (r *rig) wantGap(err error, want consumer.GapError) {
	r.t.Helper()
	want.Topic = topic
	if gap, ok := errors.AsType[*consumer.GapError](err); !ok || *gap != want || !errors.Is(err, want.Cause) || !errors.Is(err, kafka.OffsetOutOfRange) {
		r.t.Fatalf("got %v, want %v", err, &want)
	}
}

func skipAll(*consumer.GapError) bool { return true }

func (r *rig) deleteRecords(before int64) {
	r.t.Helper()
	conn, err := wire.Dial(r.ctx, nil, r.Addrs()[r.leader()-1])
	r.must(err)
	defer conn.Close()
	req := kmsg.NewPtrDeleteRecordsRequest()
	req.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}}}
	resp, err := req.RequestWith(r.ctx, conn)
	r.must(err)
	r.must(wire.Error(resp.Topics[0].Partitions[0].ErrorCode))
}

func TestOffsetBeyondTheLogIsAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "b")
	r.setOffset(10, "")
	err := r.run(r.consumer(consumer.Config{}), new(ledger).handler()).result()
	r.wantGap(err, consumer.GapError{Cause: consumer.ErrTruncated, Offset: 10, LogEnd: 2})
	r.wantCommitted(10)
}

func TestMessagesFetchedBeforeAGapAreHandledFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	for range 20 {
		r.send("a")
	}
	c := r.consumer(consumer.Config{Window: 1, FetchBytes: 1})
	m := r.fetch(c, 1)[0]
	r.deleteRecords(15)
	var err error
	var next int64
	for ; err == nil; m, err = c.Fetch(r.ctx) {
		r.must(c.Commit(r.ctx, m))
		next++
	}
	r.wantGap(err, consumer.GapError{Cause: consumer.ErrDeleted, Offset: next, LogStart: 15, LogEnd: 20, Resume: 15})
	r.must(c.Close())
	r.wantCommitted(int(next))
	if m := r.fetch(r.consumer(consumer.Config{SkipGap: skipAll}), 1)[0]; m.Offset != 15 {
		t.Errorf("went on at offset %d, want 15", m.Offset)
	}
}

func TestTruncationIsFoundByLeaderEpochThoughTheLogIsLongEnough(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 2, Configs: []kmsg.CreateTopicsRequestTopicConfig{
		{Name: "unclean.leader.election.enable", Value: new("true")}, {Name: "min.insync.replicas", Value: new("1")},
	}}}
	created, err := create.RequestWith(r.ctx, r.admin)
	r.must(err)
	r.must(wire.Error(created.Topics[0].ErrorCode))
	r.send(keys(3, 1)...)
	r.must(r.Settle(r.ctx))
	leader := r.leader()
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}}).RequestWith(r.ctx, r.admin)
	r.must(err)
	replicas := metadata.Topics[0].Partitions[0].Replicas
	follower := int(replicas[0]+replicas[1]) - leader

	r.Kill(follower)
	r.must(r.Settle(r.ctx))
	r.send(keys(2, 1)...)
	var tap tap
	live := r.consumer(consumer.Config{Dialer: tap.dialer()})
	r.must(live.Commit(r.ctx, r.fetch(live, 5)...))
	tap.sever()
	r.Kill(leader)
	r.must(r.Restart(follower))
	r.newProducer() // the old one is refused for the sequence numbers that the log has lost
	r.send(keys(7, 1)...)
	tap.mend()

	want := consumer.GapError{Cause: consumer.ErrTruncated, Offset: 5, LogEnd: 10, Resume: 3}
	_, err = live.Fetch(r.ctx)
	r.wantGap(err, want)
	r.must(live.Close())
	restarted := r.consumer(consumer.Config{})
	_, err = restarted.Fetch(r.ctx)
	r.wantGap(err, want)
	r.must(restarted.Close())

	lenient := r.consumer(consumer.Config{SkipGap: skipAll})
	m := r.fetch(lenient, 1)[0]
	if r.must(lenient.Commit(r.ctx, m)); m.Offset != 3 || m.ID() != "5" {
		t.Errorf("went on at offset %d with message %s, want 3 and 5", m.Offset, m.ID())
	}
	r.wantCommitted(4)
}

func TestOffsetThatOutlivesItsTopicIsAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	old := r.consumer(consumer.Config{MessageID: consumer.ByPosition})
	first := r.fetch(old, 1)[0]
	r.must(errors.Join(old.Commit(r.ctx, first), old.Close()))

	tap := editing(func(resp *kmsg.MetadataResponse) {
		for i := range resp.Topics {
			resp.Topics[i].TopicID[0] ^= 1
		}
	})
	strict := r.consumer(consumer.Config{Dialer: tap.dialer()})
	_, err := strict.Fetch(r.ctx)
	r.wantGap(err, consumer.GapError{Cause: consumer.ErrRecreated, Offset: 1, LogEnd: 2})
	r.must(strict.Close())

	m := r.fetch(r.consumer(consumer.Config{Dialer: tap.dialer(), SkipGap: skipAll, MessageID: consumer.ByPosition}), 1)[0]
	again := r.fetch(r.consumer(consumer.Config{GroupID: "other", MessageID: consumer.ByPosition}), 2)
	if m.Offset != 0 || m.ID() == first.ID() || again[0].ID() != first.ID() || again[1].ID() == first.ID() {
		t.Errorf("the first id was %q, then %q and %q; the new topic gave %q at offset %d", first.ID(), again[0].ID(), again[1].ID(), m.ID(), m.Offset)
	}
}

func TestStartLatestCommitsItsPlaceAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var l ledger
	first := r.consumer(consumer.Config{Start: consumer.StartLatest})
	r.run(first, l.handler())
	r.awaitNoLag()
	r.must(first.Close())
	r.send("a")
	if m := r.fetch(r.consumer(consumer.Config{Start: consumer.StartLatest}), 1)[0]; m.Offset != 2 || l.len() > 0 {
		t.Errorf("went on at offset %d after %d effects, want 2 after none", m.Offset, l.len())
	}
}

func TestStartCommittedDemandsAnOffsetWhereThereAreMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.must(r.CreateTopic(r.ctx, "empty", 1))
	r.send("a", "a")
	config := consumer.Config{Start: consumer.StartCommitted, Topics: []string{topic, "empty"}}
	c := r.consumer(config)
	if _, err := c.Fetch(r.ctx); !errors.Is(err, consumer.ErrNoOffset) {
		t.Fatalf("Fetch returned %v", err)
	}
	r.must(c.Close())
	r.setOffset(1, "")
	c = r.consumer(config)
	if m := r.fetch(c, 1)[0]; m.Offset != 1 {
		t.Errorf("started at offset %d, want 1", m.Offset)
	}
	r.until("the empty partition has an offset", func() bool { return c.Health().Partitions[0].Committed == 0 })
	r.must(c.Health().Err)
}

func TestTopicThatAppearsLaterIsReadInFullWhateverTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var visible atomic.Bool
	tap := editing(func(resp *kmsg.MetadataResponse) {
		if len(resp.Topics) > 0 && !visible.Load() {
			resp.Topics[0].ErrorCode = int16(kafka.UnknownTopicOrPartition)
		}
	})
	var l ledger
	r.run(r.consumer(consumer.Config{Dialer: tap.dialer(), Start: consumer.StartLatest}), l.handler())
	r.awaitLog(1, "waiting for topics")
	visible.Store(true)
	r.awaitNoLag()
	r.wantEachOnce(&l)
}
