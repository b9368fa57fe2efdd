package producer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/producer"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func startCluster(ctx context.Context, topics ...string) (addrs []string, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	check(err)
	for _, name := range topics {
		check(cluster.CreateTopic(ctx, name, 8))
	}
	return cluster.Addrs(), func() { check(errors.Join(cluster.Close(), os.RemoveAll(dir))) }
}

func Example() {
	ctx := context.Background()
	addrs, stop := startCluster(ctx, "orders")
	defer stop()

	p, err := producer.New(producer.Config{Brokers: addrs})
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

func ExampleProducer_Transact() {
	ctx := context.Background()
	addrs, stop := startCluster(ctx, "debits", "credits")
	defer stop()

	p, err := producer.New(producer.Config{Brokers: addrs, TransactionalID: "transfers-0"})
	check(err)
	defer func() { check(p.Close()) }()

	transfer := func(from, to string) error {
		return p.Transact(ctx, func(tx *producer.Tx) error {
			if err := tx.Send(ctx, kafka.Message{Topic: "debits", Key: []byte(from), Value: []byte("100")}); err != nil {
				return err
			}
			if to == "" {
				return errors.New("no payee")
			}
			return tx.Send(ctx, kafka.Message{Topic: "credits", Key: []byte(to), Value: []byte("100")})
		})
	}
	fmt.Println(transfer("account-1", ""))
	fmt.Println(transfer("account-1", "account-2"))
	// Output:
	// transaction "transfers-0" is aborted: no payee
	// <nil>
}
