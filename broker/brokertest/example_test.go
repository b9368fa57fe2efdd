package brokertest_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/producer"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// An order whose acknowledgement is lost is stored once, and outlives its leader.
// In a test, brokertest.New(t) stands for the first lines.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "brokertest")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := brokertest.Start(ctx, broker.Config{Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer func() { check(cluster.Close()) }()

	check(cluster.CreateTopic(ctx, "orders", 1))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	check(err)
	defer func() { check(p.Close()) }()

	cluster.DropAcks(1)
	check(p.Send(ctx, kafka.Message{Topic: "orders", Value: []byte("order 1")}))
	fmt.Println("acknowledgements lost:", cluster.Stats().DroppedAcks)

	leader, err := cluster.Leader(ctx, "orders", 0)
	check(err)
	cluster.PowerLoss(leader)
	check(p.Send(ctx, kafka.Message{Topic: "orders", Value: []byte("order 2")}))

	check(cluster.Restart())
	check(cluster.Settle(ctx))
	state, err := cluster.Partition(ctx, "orders", 0)
	check(err)
	fmt.Println("in sync:", state.ISR, "log ends:", state.LogEnds)
	// Output:
	// acknowledgements lost: 1
	// in sync: [1 2 3] log ends: map[1:2 2:2 3:2]
}
