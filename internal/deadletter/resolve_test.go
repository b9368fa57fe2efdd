package deadletter

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
)

// heldConn calls before ahead of each request with the key.
type heldConn struct {
	net.Conn
	key    kmsg.Key
	before func()
}

func (c heldConn) Write(frame []byte) (int, error) {
	if len(frame) >= 6 && kmsg.Key(binary.BigEndian.Uint16(frame[4:])) == c.key {
		c.before()
	}
	return c.Conn.Write(frame)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// clusterWithALetter has one in the topic "dead", from "orders".
func clusterWithALetter(t *testing.T) (brokers []string) {
	cluster := brokertest.New(t)
	must(t, errors.Join(cluster.CreateTopic(t.Context(), "orders", 1), cluster.CreateTopic(t.Context(), "dead", 1)))
	letter := header.Copy(&kafka.Message{Topic: "orders"}, "order-7", "dead")
	for key, value := range map[string]string{header.DeadTopic: "orders", header.DeadPartition: "0", header.DeadOffset: "0", header.DeadTime: "-1"} {
		letter.Headers = append(letter.Headers, kafka.Header{Key: key, Value: []byte(value)})
	}
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	must(t, err)
	must(t, errors.Join(p.Send(t.Context(), letter), p.Close()))
	return cluster.Addrs()
}

func TestDiscardThatOvertakesARetryStands(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.Produce} {
		t.Run("before its "+key.Name(), func(t *testing.T) {
			brokers := clusterWithALetter(t)
			resolve := func(outcome Outcome, dialer *kafka.Dialer) (count int, err error) {
				topic, err := Open(t.Context(), Config{Brokers: brokers, Dialer: dialer, Topic: "dead", Timeout: time.Minute})
				if err != nil {
					return 0, err
				}
				defer topic.Close()
				err = topic.Resolve(t.Context(), Decision{Outcome: outcome, All: true}, func(*Letter) { count++ })
				return count, err
			}
			discarded, rivalErr := 0, errors.New("the rival never ran")
			rival := sync.OnceFunc(func() { discarded, rivalErr = resolve(Discarded, nil) })
			retried, err := resolve(Retried, &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				return heldConn{conn, key, rival}, err
			}})
			must(t, rivalErr)
			if fenced := key == kmsg.Produce; discarded != 1 || retried != 0 || errors.Is(err, producer.ErrFenced) != fenced || !fenced && err != nil {
				t.Errorf("%d discarded and %d retried, with the error %v; want the discard alone", discarded, retried, err)
			}
			for m, err := range consumer.Scan(t.Context(), consumer.Config{Brokers: brokers, GroupID: "reader"}, consumer.Range{Topic: "orders"}) {
				t.Errorf("the discarded message has returned: %v, %v", m.Message, err)
			}
		})
	}
}
