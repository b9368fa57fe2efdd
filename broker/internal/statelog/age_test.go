package statelog_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/statelog"
	"github.com/onceward/onceward/internal/record"
)

// A start reads the whole of both topics, so their size bounds its time.
func TestInternalTopicsStaySmallUnderConstantUse(t *testing.T) {
	const rounds, perRound, limit = 40, 100, 12 * segmentBytes
	withNode(t, time.Second, func(n *node) {
		producer := n.initProducer("checkout")
		var offset int64
		for round := range rounds {
			for range perRound {
				offset++
				n.commit("plain", nil, offset)
				producer = n.transact("checkout", producer, "billing", offset, true)
				producer = n.transact("checkout", producer, "billing", -offset, false)
			}
			passing := fmt.Sprint("passing-", round)
			n.commit(passing, nil, 1)
			n.must(n.groups.Delete(n.Context(), passing))
			time.Sleep(30 * time.Second)
			for _, topic := range []string{controller.OffsetsTopic, controller.TransactionsTopic} {
				if size := n.size(topic); size > limit {
					n.Fatalf("after round %d, %s takes %d bytes, and the limit is %d", round, topic, size, limit)
				}
			}
		}
		n.restart()
		n.expectOffset("plain", offset)
		n.expectOffset("billing", offset)
		n.expectGroups("billing", "plain")
		n.transact("checkout", producer, "billing", 1, true)
	})
}

func TestWhatIsUnusedVanishesButOffsetsNeverExpire(t *testing.T) {
	withNode(t, 30*time.Minute, func(n *node) {
		for _, id := range []string{"kept", "left", "emptied"} {
			n.must(n.groups.Leave(id, n.join(id)))
		}
		n.join("silent")
		n.commit("kept", nil, 7)
		n.commit("emptied", nil, 7)
		_, err := n.groups.DeleteOffsets(n.Context(), "emptied", []group.TopicPartition{orders})
		n.must(err)
		n.initProducer("once")
		n.expectGroups("emptied", "kept", "left", "silent")

		time.Sleep(30 * 24 * time.Hour)
		for range 2 {
			n.expectGroups("kept")
			n.expectOffset("kept", 7)
			if d, err := n.groups.Describe("kept"); err != nil || d.State != "Empty" || d.ProtocolType != "consumer" {
				n.Errorf("%+v, %v", d, err)
			}
			if ids, err := n.transactions.List(); err != nil || len(ids) > 0 {
				n.Errorf("%+v, %v", ids, err)
			}
			n.restart()
		}
	})
}

func TestNumberOfGroupsIsLimited(t *testing.T) {
	withNode(t, time.Hour, func(n *node) {
		const limit = 4096
		join := joinRequest
		join.Invite = true
		for i, joined := 0, 0; joined <= limit; i++ {
			id, want := fmt.Sprint(i), kafka.MemberIDRequired
			if controller.ShardOf(id) != 0 {
				continue
			}
			if joined++; joined > limit {
				want = kafka.PolicyViolation
			}
			if err := (<-n.groups.Join(id, join)).Err; !errors.Is(err, want) {
				n.Fatalf("group %d got %v", joined, err)
			}
		}
	})
}

func TestReaderThatCompactionOvertakesEndsItsTerm(t *testing.T) {
	withNode(t, time.Second, func(n *node) {
		slow, err := statelog.Begin(func() *replica.Partition { return n.replicaOf(controller.OffsetsTopic)(controller.ShardOf("g")) }, slog.Default())
		n.must(err)
		ignore := func(record.Batch, *record.Record) error { return nil }
		n.commit("g", nil, 1)
		_, err = slow.ReadOn(ignore)
		n.must(err)

		n.must(n.groups.Delete(n.Context(), "g"))
		n.fillShardOf("g")
		time.Sleep(5 * time.Minute)
		if _, err := slow.ReadOn(ignore); err == nil || slow.Current() {
			n.Fatal("it read on, though the tombstone for what it knows is gone")
		}
	})
}

func (n *node) fillShardOf(id string) {
	other := 0
	for controller.ShardOf(fmt.Sprint(other)) != controller.ShardOf(id) {
		other++
	}
	for offset := range int64(segmentBytes / 32) {
		n.commit(fmt.Sprint(other), nil, offset)
	}
}
