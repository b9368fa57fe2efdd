package producer_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/producer"
)

func Example() {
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
	defer func() { check(cluster.Close()) }()
	check(cluster.CreateTopic(ctx, "orders", 8))

	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	check(err)
	defer func() { check(p.Close()) }()

	event := func(name string) kafka.Message {
		return producer.WithID(kafka.Message{Topic: "orders", Key: []byte("order-7"), Value: []byte(name)}, "order-7/"+name)
	}
	check(p.Send(ctx, event("placed")))

	for _, name := range []string{"paid", "shipped"} {
		check(p.SendAsync(ctx, event(name), func(stored kafka.Message, err error) {
			fmt.Println(string(stored.Value), stored.Offset, err)
		}))
	}
	check(p.Flush(ctx))
	// Output:
	// paid 1 <nil>
	// shipped 2 <nil>
}
