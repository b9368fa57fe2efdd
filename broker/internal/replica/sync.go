package replica

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// concurrentSyncs lets a file system fold the syncs of many logs into one journal commit.
const concurrentSyncs = 32

// syncSoon has p synced in the next round, along with all else written by then.
func (s *Set) syncSoon(p *Partition) {
	if p.noSync() {
		return
	}
	s.dirtyMu.Lock()
	s.dirty[p] = struct{}{}
	s.dirtyMu.Unlock()
	signal(s.hasDirty)
}

func (s *Set) syncRounds(ctx context.Context) {
	var round []*Partition
	for {
		select {
		case <-s.hasDirty:
		case <-ctx.Done():
			return
		}
		s.beforeSync(ctx)
		s.dirtyMu.Lock()
		round = slices.AppendSeq(round[:0], maps.Keys(s.dirty))
		clear(s.dirty)
		s.dirtyMu.Unlock()
		syncAll(round)
	}
}

func syncAll(partitions []*Partition) {
	if len(partitions) == 0 {
		return
	}
	var others errgroup.Group
	others.SetLimit(concurrentSyncs)
	for _, p := range partitions[1:] {
		others.Go(func() error { p.sync(); return nil })
	}
	partitions[0].sync()
	_ = others.Wait()
}
