package broker_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
)

// Any Kafka client can use the cluster, and a later Start finds what it held.
func ExampleStart() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	check(err)
	check(cluster.CreateTopic(ctx, "orders", 8))
	check(cluster.Close())

	cluster, err = broker.Start(ctx, broker.Config{Dir: dir})
	check(err)
	defer func() { check(cluster.Close()) }()
	partitions, err := kafka.LookupPartitions(ctx, "tcp", cluster.Addrs()[0], "orders")
	check(err)
	fmt.Println(len(partitions), "partitions of", len(partitions[0].Replicas), "replicas")
	// Output: 8 partitions of 3 replicas
}
