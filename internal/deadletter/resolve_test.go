package deadletter

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"strconv"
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

// clusterWithLetters has in the topic "dead" a letter for each of these offsets of "orders", with that as its id.
func clusterWithLetters(t *testing.T, offsets ...int) (brokers []string) {
	cluster := brokertest.New(t)
	must(t, errors.Join(cluster.CreateTopic(t.Context(), "orders", 1), cluster.CreateTopic(t.Context(), "dead", 1)))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	must(t, err)
	for _, offset := range offsets {
		id := strconv.Itoa(offset)
		letter := header.Copy(&kafka.Message{Topic: "orders", Value: []byte(id)}, id, "dead")
		for key, value := range map[string]string{header.DeadTopic: "orders", header.DeadPartition: "0", header.DeadOffset: id, header.DeadTime: "-1"} {
			letter.Headers = append(letter.Headers, kafka.Header{Key: key, Value: []byte(value)})
		}
		must(t, p.SendAsync(t.Context(), letter, func(_ kafka.Message, err error) {
			if err != nil {
				t.Error(err)
			}
		}))
	}
	must(t, errors.Join(p.Flush(t.Context()), p.Close()))
	return cluster.Addrs()
}

func open(t *testing.T, brokers []string) *Topic {
	topic, err := Open(t.Context(), Config{Brokers: brokers, Topic: "dead", Timeout: time.Minute})
	must(t, err)
	t.Cleanup(topic.Close)
	return topic
}

// wantReturned wants "orders" to hold the messages with the ids from 0 to count-1, in order.
func wantReturned(t *testing.T, brokers []string, count int) {
	t.Helper()
	var got, want []string
	for i := range count {
		want = append(want, strconv.Itoa(i))
	}
	for m, err := range consumer.Scan(t.Context(), consumer.Config{Brokers: brokers, GroupID: "reader"}, consumer.Range{Topic: "orders"}) {
		must(t, err)
		got = append(got, string(m.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic holds %v; want %v", got, want)
	}
}

func TestInterruptedRetryLeavesNoCopyToBeSentAgain(t *testing.T) {
	t.Parallel()
	const count = batchMessages + 1
	var offsets []int
	for i := range count + 1 {
		offsets = append(offsets, i%count)
	}
	brokers := clusterWithLetters(t, offsets...)
	// Together they are more than the topic takes in one batch.
	must(t, open(t, brokers).admin.ChangeSettings(t.Context(), "orders", map[string]string{"max.message.bytes": "2000"}, nil))
	all := Decision{Outcome: Retried, All: true}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if err := open(t, brokers).Resolve(ctx, all, func(Ref, string) { interrupt() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v; want it interrupted", err)
	}
	must(t, open(t, brokers).Resolve(t.Context(), all, func(Ref, string) {}))
	wantReturned(t, brokers, count)
}

// Letters without a key are spread over their topic's partitions, and so are read in any order.
func TestRetriedMessagesReturnInTheirFirstOrder(t *testing.T) {
	t.Parallel()
	brokers := clusterWithLetters(t, 3, 1, 4, 0, 2)
	topic := open(t, brokers)
	topic.heldBytes = 600 // less than them all
	must(t, topic.Resolve(t.Context(), Decision{Outcome: Retried, All: true}, func(Ref, string) {}))
	if wantReturned(t, brokers, 5); topic.Read.Load() <= 3*5 {
		t.Error("they were all held at once")
	}
}

func TestDiscardThatOvertakesARetryStands(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.Produce} {
		t.Run("before its "+key.Name(), func(t *testing.T) {
			brokers := clusterWithLetters(t, 0)
			resolve := func(outcome Outcome, dialer *kafka.Dialer) (count int, err error) {
				topic, err := Open(t.Context(), Config{Brokers: brokers, Dialer: dialer, Topic: "dead", Timeout: time.Minute})
				if err != nil {
					return 0, err
				}
				defer topic.Close()
				err = topic.Resolve(t.Context(), Decision{Outcome: outcome, All: true}, func(Ref, string) { count++ })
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
			wantReturned(t, brokers, 0)
		})
	}
}

func TestMessageThatItsTopicRefusesStaysALetter(t *testing.T) {
	t.Parallel()
	brokers := clusterWithLetters(t, 0, 1)
	topic := open(t, brokers)
	must(t, topic.admin.ChangeSettings(t.Context(), "orders", map[string]string{"max.message.bytes": "70"}, nil))
	err := topic.Resolve(t.Context(), Decision{Outcome: Retried, All: true}, func(ref Ref, _ string) { t.Errorf("%v is reported as retried", ref) })
	waiting := 0
	must(t, topic.Waiting(t.Context(), func(*Letter) error { waiting++; return nil }))
	if wantReturned(t, brokers, 0); !errors.Is(err, kafka.MessageSizeTooLarge) || waiting != 2 {
		t.Errorf("got %v, and %d letters wait", err, waiting)
	}
}
