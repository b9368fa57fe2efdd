package repartition_test

import (
	"context"
	"fmt"
	"os"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/producer"
)

func ExampleShuffle() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir, NoSync: true})
	check(err)
	defer func() { check(cluster.Close()) }()
	check(cluster.CreateTopic(ctx, "orders", 2))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	check(err)
	for _, id := range []string{"order-7/placed", "order-7/paid"} {
		check(p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("order-7")}, id)))
	}
	check(p.Close())

	config := repartition.Config{Brokers: cluster.Addrs(), Source: "orders", Destination: "orders-8", Partitions: 8}
	for range 2 { // the second call finds nothing left to do
		progress, err := repartition.Shuffle(ctx, config)
		check(err)
		fmt.Println("copied", progress.Messages-progress.Earlier)
	}

	for m, err := range consumer.Scan(ctx, consumer.Config{Brokers: cluster.Addrs()}, consumer.Range{Topic: "orders-8"}) {
		check(err)
		fmt.Println(m.Topic, "has", m.ID(), "of", m.FirstTopic())
	}
	// Output:
	// copied 2
	// copied 0
	// orders-8 has order-7/placed of orders
	// orders-8 has order-7/paid of orders
}
