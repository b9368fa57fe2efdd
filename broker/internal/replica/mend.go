package replica

import (
	"context"
	"errors"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
)

// Wanted asks any replica for its copy of the batches from Offset on.
type Wanted struct {
	Partition controller.PartitionID
	Offset    int64
}

// Copy answers a peer that has found damage. If this replica's copy is damaged too, its own scrub sees to that.
func (s *Set) Copy(w Wanted) ([]byte, error) {
	p := s.Partition(w.Partition)
	if p == nil {
		return nil, kafka.UnknownTopicOrPartition
	}
	return p.log.Read(w.Offset, p.log.End(), log.MarkSpacing+log.MaxBatch) // which reaches the next entry of the index
}

// mend repairs damage in place with a peer's copy, and reports whether the batch can be read again.
func (p *Partition) mend(ctx context.Context, err error) bool {
	damage, ok := errors.AsType[*log.DamageError](err)
	if !ok {
		return false
	}
	p.mu.Lock()
	peers, compacted := p.peersInSync(), p.topic == nil || p.topic.Compact
	p.mu.Unlock()
	if compacted {
		return false
	}
	for _, node := range peers {
		ctx, cancel := context.WithTimeout(ctx, p.set.LagTime)
		batches, err := peer.Call(ctx, p.set.Peers, node, peer.CopyKey, Wanted{p.id, damage.Offset})
		if cancel(); err == nil {
			err = p.log.Mend(damage, batches)
		}
		if err == nil {
			_, err = p.log.Read(damage.Offset, p.log.End(), 1)
		}
		if err == nil {
			p.set.Logger.Warn("mended a damaged log with a peer's copy", "peer", node, "error", damage)
			return true
		}
	}
	return false
}

func (p *Partition) peersInSync() []int32 {
	return slices.DeleteFunc(slices.Clone(p.state.ISR), func(node int32) bool { return node == p.set.Self })
}
