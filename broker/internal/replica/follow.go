package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/retry"
)

// followPartitionBytes is how much a follower takes of a partition between two syncs.
const followPartitionBytes = 4 << 20

// followed is a partition under one leader epoch.
type followed struct {
	*Partition
	leaderEpoch int32
}

// fetcher pulls from one peer all the partitions that it leads.
type fetcher struct {
	set    *Set
	leader int32
	feed   peer.Feed // run's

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

func (p followed) mayHaveMissed(purge log.Purge) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.End() < purge.Ripe && p.copying != purge
}

// startOver follows a leader that no longer has all that this replica lacks.
func (f *fetcher) startOver(ctx context.Context, p followed, purge log.Purge) error {
	origin, err := peer.Call(ctx, f.set.Peers, f.leader, peer.OriginKey, controller.Term{Partition: p.id, LeaderEpoch: p.leaderEpoch})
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
