package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/retry"
)

// marking is the markers of one transaction for one leader.
type marking struct {
	Ending     replica.Ending
	Partitions []controller.Term
}

// Mark implements txn.Mark. It follows the partitions through failovers until ctx ends.
func (s *Server) Mark(ctx context.Context, e replica.Ending, partitions []controller.PartitionID, current func() bool) error {
	partitions = slices.Clone(partitions)
	for pause := retry.New(time.Millisecond, quorum.Tick(s.Quorum.SessionTimeout)); ; {
		// In this order, a marker that is delayed carries a leader epoch from before any successor's.
		view := s.Quorum.View()
		if !current() {
			return kafka.TransactionCoordinatorFenced
		}
		var err error
		if partitions, err = s.markOnce(ctx, view, e, partitions); len(partitions) == 0 || errors.Is(err, kafka.TransactionCoordinatorFenced) {
			return err
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

// markOnce returns the partitions that still need their marker.
func (s *Server) markOnce(ctx context.Context, view *quorum.View, e replica.Ending, partitions []controller.PartitionID) (left []controller.PartitionID, err error) {
	byLeader := map[int32][]controller.Term{}
	for _, id := range partitions {
		switch t := view.TopicByID(id.Topic); {
		case view.Deleted(id.Topic):
		case t == nil || int(id.Index) >= len(t.Partitions) || t.Partitions[id.Index].Leader == controller.NoLeader:
			left = append(left, id)
		default:
			p := t.Partitions[id.Index]
			byLeader[p.Leader] = append(byLeader[p.Leader], controller.Term{Partition: id, LeaderEpoch: p.LeaderEpoch})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, s.Quorum.SessionTimeout)
	defer cancel()
	var leaders sync.WaitGroup
	var mu sync.Mutex
	for node, led := range byLeader {
		leaders.Go(func() {
			failure := s.markAt(ctx, node, marking{e, led})
			mu.Lock()
			defer mu.Unlock()
			for i := 0; failure != nil && i < len(led); i++ {
				left, err = append(left, led[i].Partition), errors.Join(err, failure)
			}
		})
	}
	leaders.Wait()
	return left, err
}

func (s *Server) markAt(ctx context.Context, node int32, m marking) error {
	if node == s.Self {
		return s.markHere(ctx, m)
	}
	_, err := peer.Call(ctx, s.Peers, node, peer.MarkKey, m)
	return err
}

// markHere writes every marker that it can, so that one partition in trouble keeps no other open.
func (s *Server) markHere(ctx context.Context, m marking) (err error) {
	var receipts []*replica.Receipt
	for _, led := range m.Partitions {
		if p := s.Replicas.Partition(led.Partition); p == nil {
			err = kafka.NotLeaderForPartition
		} else if receipt, failure := p.Mark(m.Ending, led.LeaderEpoch); failure != nil {
			err = failure
		} else {
			receipts = append(receipts, receipt)
		}
	}
	for _, receipt := range receipts {
		if err == nil {
			err = receipt.Wait(ctx)
		}
	}
	return err
}
