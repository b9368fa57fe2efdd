package repartition_test

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/producer"
)

// lead is how many more bytes a client has read than it has written.
type lead struct {
	mu        sync.Mutex
	now, most int
}

func (l *lead) add(bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now += bytes
	l.most = max(l.most, l.now)
}

type countedConn struct {
	net.Conn
	lead *lead
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.lead.add(n)
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	c.lead.add(-len(p))
	return c.Conn.Write(p)
}

func TestReadingAheadDoesNotGrowWithTheSourcesPartitions(t *testing.T) {
	const partitions, messageBytes = 160, 900_000
	// The producer's buffer, what may wait for it, and two answers from each of three brokers.
	const limit = (32 + 8 + 3*2*4 + 4) << 20
	ctx, cluster := t.Context(), brokertest.New(t)
	client, err := admin.New(cluster.Addrs(), nil)
	must.Succeed(t, err)
	defer client.Close()
	must.Succeed(t, client.CreateTopic(ctx, admin.NewTopic{Name: "wide", Partitions: partitions, Replicas: 1}))
	must.Succeed(t, cluster.CreateTopic(ctx, "narrow", 1))
	p, err := producer.New(producer.Config{
		Brokers: cluster.Addrs(), Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition }),
	})
	must.Succeed(t, err)
	value := make([]byte, messageBytes)
	for i := range partitions {
		must.Succeed(t, p.SendAsync(ctx, kafka.Message{Topic: "wide", Partition: i, Value: value}, nil))
	}
	must.Succeed(t, p.Flush(ctx))
	must.Succeed(t, p.Close())

	var ahead lead
	dialer := &kafka.Dialer{DialFunc: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, &ahead}, nil
	}}
	progress, err := repartition.Coalesce(ctx, repartition.Config{
		Brokers: cluster.Addrs(), Dialer: dialer, Source: "wide", Destination: "narrow", Partitions: 1,
	})
	must.Succeed(t, err)
	t.Logf("at most %d MiB ahead", ahead.most>>20)
	if progress.Messages != partitions || ahead.most < messageBytes || ahead.most > limit {
		t.Errorf("%d messages were copied, reading up to %d bytes ahead; the limit is %d", progress.Messages, ahead.most, limit)
	}
}
