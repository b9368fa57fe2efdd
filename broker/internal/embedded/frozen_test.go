package embedded_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/consumer"
)

// The time here is simulated, and so the same on any machine.
func TestConsumerLeavesAFrozenCoordinatorSoonAfterTheClusterDoes(t *testing.T) {
	for i := range 10 {
		simulate(t, -1, func(r *rig) {
			group := fmt.Sprint("billing-", i)
			c, err := consumer.New(consumer.Config{
				Brokers: r.Addrs(), Dialer: &kafka.Dialer{DialFunc: r.client.Dial}, GroupID: group, Topics: []string{topic}, Logger: slog.New(slog.DiscardHandler),
			})
			r.must(err, errorOf(r.dial(partitionIn(r.settle()).Leader).Send(produce(topic, -1, "a"), time.Now().Add(time.Minute))))
			defer func() { _ = c.Close() }()
			m, err := c.Fetch(r.ctx)
			r.must(err)
			time.Sleep(time.Duration(i) * time.Second) // to meet the consumer's timers in every phase

			frozen := addrOf(r.settle().Topics[controller.OffsetsTopic].Partitions[controller.ShardOf(group)].Leader)
			freeze := r.network.Disturb(memnet.Rule{Between: func(from, to string) bool { return from == frozen || to == frozen }, HoldRequests: true, HoldReplies: true})
			defer freeze.End(memnet.Deliver)
			start := time.Now()
			r.must(c.Commit(r.ctx, m))
			if took := time.Since(start); took < sessionTimeout/2 || took > 3*sessionTimeout {
				r.Errorf("the commit took %v", took)
			}
		})
	}
}
