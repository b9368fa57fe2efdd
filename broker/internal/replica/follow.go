package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

const (
	followPartitionBytes = 1 << 20 // more leaves the processor's cache, and is slower
	followBytes          = 16 << 20
	longestPoll          = 500 * time.Millisecond
)

// followed is a partition under one leader epoch.
type followed struct {
	*Partition
	leaderEpoch int32
}

// fetcher pulls from one peer all the partitions that it leads.
type fetcher struct {
	set    *Set
	leader int32

	mu         sync.Mutex
	partitions []followed
	restart    context.CancelFunc
}

// assign replaces the partitions, and cuts short a poll for others.
func (f *fetcher) assign(partitions []followed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.partitions, partitions) {
		f.partitions = partitions
		f.restart()
	}
}

func (f *fetcher) run(ctx context.Context) {
	for ctx.Err() == nil {
		assigned, cancel := context.WithCancel(ctx)
		f.mu.Lock()
		partitions := f.partitions
		f.restart = cancel
		f.mu.Unlock()
		for pause := retry.New(time.Millisecond, f.set.Tick); len(partitions) > 0; {
			f.pull(assigned, partitions)
			if pause.Wait(assigned) != nil {
				break
			}
		}
		<-assigned.Done()
	}
}

// pull fetches until the connection fails or ctx ends.
func (f *fetcher) pull(ctx context.Context, partitions []followed) {
	conn, err := f.set.Peers.Dial(ctx, f.leader)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.ExpectRelease()
	poll := min(longestPoll, f.set.LagTime/4)
	var unsynced []*Partition
	for round := 0; ; round++ {
		// The offset in a fetch vouches for all before it.
		unsynced = unsynced[:0]
		for _, p := range partitions {
			if p.held() < p.log.End() {
				unsynced = append(unsynced, p.Partition)
			}
		}
		if len(unsynced) > 0 {
			f.set.brake(ctx, Syncing)
		}
		syncAll(unsynced)

		f.set.brake(ctx, Fetching)
		req, asked := f.request(partitions, round)
		req.MaxWaitMillis = int32(poll.Milliseconds())
		call := conn.Send(req, time.Now().Add(poll+f.set.LagTime))
		resp, err := call.Result()
		if err != nil {
			return
		}
		taken := f.take(ctx, resp.(*kmsg.FetchResponse), asked)
		if call.Release(); !taken {
			// The other partitions go on, but a full disk must not make this loop spin.
			select {
			case <-time.After(f.set.Tick):
			case <-ctx.Done():
			}
		}
	}
}

// request starts at another partition each round, so that the byte limit starves none.
func (f *fetcher) request(partitions []followed, round int) (req *peer.Fetch, asked []followed) {
	req = peer.NewFetch()
	req.MinBytes, req.MaxBytes = 1, followBytes
	req.ReplicaState.ID, req.ReplicaState.Epoch = f.set.Self, f.set.image.Load().Brokers[f.set.Self].Epoch
	asked = make([]followed, 0, len(partitions))
	for i := range partitions {
		p := partitions[(i+round)%len(partitions)]
		want, ok := p.nextFetch()
		if !ok {
			continue
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != p.id.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: p.id.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions, asked = append(topic.Partitions, want), append(asked, p)
	}
	return req, asked
}

// take stores an answer, whose partitions come in the order asked, and reports whether the disk took all.
func (f *fetcher) take(ctx context.Context, resp *kmsg.FetchResponse, asked []followed) (ok bool) {
	ok = true
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			got := &topic.Partitions[i]
			if len(asked) == 0 || asked[0].id != (controller.PartitionID{Topic: topic.TopicID, Index: got.Partition}) {
				return false
			}
			if purge := peer.PurgeOf(got); got.ErrorCode == int16(kafka.OffsetOutOfRange) || asked[0].mayHaveMissed(purge) {
				ok = f.startOver(ctx, asked[0], purge) == nil && ok
			} else {
				ok = asked[0].store(got) == nil && ok
			}
			asked = asked[1:]
		}
	}
	return ok
}

func (p followed) mayHaveMissed(purge log.Purge) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.End() < purge.Ripe && p.copying != purge
}

// startOver follows a leader that no longer has all that this replica lacks.
func (f *fetcher) startOver(ctx context.Context, p followed, purge log.Purge) error {
	origin, err := peer.Call(ctx, f.set.Peers, f.leader, peer.OriginKey, peer.Led{Partition: p.id, LeaderEpoch: p.leaderEpoch})
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || !p.current() {
		return err
	}
	if err = p.log.StartOver(origin); err != nil {
		p.fail(p.log.End(), err)
	}
	p.hw, p.copying = p.log.Base(), purge
	return err
}

func (p followed) current() bool { return !p.failure.active && p.state.LeaderEpoch == p.leaderEpoch }

func (p followed) nextFetch() (kmsg.FetchRequestTopicPartition, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	want := kmsg.NewFetchRequestTopicPartition()
	want.Partition, want.CurrentLeaderEpoch, want.PartitionMaxBytes = p.id.Index, p.leaderEpoch, followPartitionBytes
	want.FetchOffset, want.LogStartOffset = p.log.End(), p.log.Start()
	want.LastFetchedEpoch = p.log.EpochAt(want.FetchOffset)
	return want, p.current() && p.held() == want.FetchOffset
}

func (p followed) store(got *kmsg.FetchResponseTopicPartition) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.current() || wire.Error(got.ErrorCode) != nil {
		return nil // a later image settles which of the two is behind
	}
	if diverging := got.DivergingEpoch; diverging.EndOffset >= 0 {
		// If we never had the leader's epoch, this cuts to an older one and the next fetch asks again.
		_, own := p.log.EndOf(diverging.Epoch)
		p.truncate(min(own, diverging.EndOffset))
		return nil
	}
	if err := p.deleteBefore(min(got.LogStartOffset, p.hw)); err != nil && p.failure.active { // first, as it may make room
		return err
	}
	if len(got.RecordBatches) > 0 {
		err := verify(got.RecordBatches)
		if err == nil {
			err = p.log.Append(got.RecordBatches)
		}
		if err != nil {
			return p.writeError(err)
		}
	}
	p.hw = max(p.hw, min(got.HighWatermark, p.log.End()))
	p.log.Stable(p.hw) // which lets the log forget the transactions below
	return p.deleteBefore(min(got.LogStartOffset, p.hw))
}

func (p followed) truncate(offset int64) {
	acknowledged := offset < min(max(p.floor, p.hw), p.log.End())
	if acknowledged {
		p.set.Logger.Error("the leader lacks acknowledged records, which are set aside in *.cut files", "log", p.dir, "from", offset)
	}
	if err := p.log.Truncate(offset, acknowledged); err != nil {
		p.fail(offset, err)
	}
	p.hw = min(p.hw, p.log.End())
}

func verify(batches []byte) (err error) {
	for len(batches) > 0 && err == nil {
		var b record.Batch
		if b, batches, err = record.Split(batches); err == nil {
			err = b.Verify()
		}
	}
	return err
}
