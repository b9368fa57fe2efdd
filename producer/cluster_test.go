package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/producer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onCluster(t *testing.T, c *brokertest.Cluster, partitions int, config producer.Config) *producer.Producer {
	must(t, c.CreateTopic(t.Context(), topic, partitions))
	config.Brokers = c.Addrs()
	return newProducer(t, config)
}

func leaderOf(t *testing.T, c *brokertest.Cluster, partition int) int {
	t.Helper()
	node, err := c.Leader(t.Context(), topic, partition)
	must(t, err)
	return node
}

// logOf stores a last message on the partition, and returns the committed values
// before it with the ids of the producers that wrote them. It waits for the
// marker of an open transaction.
func logOf(t *testing.T, c *brokertest.Cluster, partition, of int) (values []string, writers []int64) {
	t.Helper()
	const end = "end of the log"
	must(t, c.Settle(t.Context()))
	must(t, newProducer(t, producer.Config{Brokers: c.Addrs()}).Send(t.Context(), message(keyFor(partition, of), end)))
	client, err := cluster.New(c.Addrs(), nil)
	must(t, err)
	defer client.Close()
	must(t, client.Refresh(t.Context(), topic))
	conn, err := client.Dial(t.Context(), int32(leaderOf(t, c, partition)))
	must(t, err)
	defer conn.Close()

	var offset int64
	open := map[int64][]string{} // by producer id
	for ended := false; !ended || len(open) > 0; {
		from := kmsg.NewFetchRequestTopicPartition()
		from.Partition, from.FetchOffset, from.PartitionMaxBytes = int32(partition), offset, 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.MaxWaitMillis, req.MinBytes = 1000, 1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
		resp, err := req.RequestWith(t.Context(), conn)
		must(t, err)
		answer := resp.Topics[0].Partitions[0]
		must(t, wire.Error(answer.ErrorCode))
		for batch, rest, err := record.Split(answer.RecordBatches); err == nil; batch, rest, err = record.Split(rest) {
			offset = batch.EndOffset()
			writer := batch.Stamp().ProducerID
			if marker, ok := batch.Marker(); ok {
				if marker.Commit {
					values, writers = append(values, open[writer]...), append(writers, writer)
				}
				delete(open, writer)
			} else if more := valuesOf(t, batch); batch.Transactional() {
				open[writer] = append(open[writer], more...)
			} else if more[0] == end {
				ended = true
			} else {
				values, writers = append(values, more...), append(writers, writer)
			}
		}
	}
	return values, slices.Compact(writers)
}

func expectLog(t *testing.T, c *brokertest.Cluster, want ...string) {
	t.Helper()
	values, writers := logOf(t, c, 0, 1)
	if diff := cmp.Diff(want, values); diff != "" || len(writers) != 1 {
		t.Errorf("the log, written by %v, differs (-want +got):\n%s", writers, diff)
	}
}

// cable lets a test cut a producer off from every broker.
type cable struct {
	mu      sync.Mutex
	out     bool
	sockets []net.Conn
	// onLoss, if set, is called when a broker hangs up, before the producer knows.
	onLoss atomic.Pointer[func()]
}

func (c *cable) dialer() *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.out {
			return nil, errors.New("the cable is out")
		}
		socket, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		c.sockets = append(c.sockets, socket)
		return watchedConn{socket, c}, nil
	}}
}

func (c *cable) setOut(out bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = out
	for _, socket := range c.sockets {
		_ = socket.Close()
	}
	c.sockets = nil
}

type watchedConn struct {
	net.Conn
	cable *cable
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && !errors.Is(err, net.ErrClosed) {
		if onLoss := c.cable.onLoss.Swap(nil); onLoss != nil {
			(*onLoss)()
		}
	}
	return n, err
}

func TestTopicThatDoesNotExistIsRefusedUntilItDoes(t *testing.T) {
	t.Parallel()
	c := brokertest.New(t)
	p := newProducer(t, producer.Config{Brokers: c.Addrs()})
	notStored(t, p.Send(t.Context(), message("k", "early")), kafka.UnknownTopicOrPartition)
	must(t, c.CreateTopic(t.Context(), topic, 1))
	must(t, p.Send(t.Context(), message("k", "in time")))
	expectLog(t, c, "in time")
}

func TestLargestMessageFitsTheBrokersDefault(t *testing.T) {
	t.Parallel()
	p := onCluster(t, brokertest.New(t), 1, producer.Config{})
	value := make([]byte, 1_048_588-record.HeaderSize-11)
	must(t, p.Send(t.Context(), kafka.Message{Topic: topic, Value: value}))
	notStored(t, p.Send(t.Context(), kafka.Message{Topic: topic, Value: make([]byte, len(value)+1)}), kafka.MessageSizeTooLarge)
}

func TestLostReplyIsRetriedWithoutACopy(t *testing.T) {
	t.Parallel()
	c := brokertest.New(t)
	p := onCluster(t, c, 1, producer.Config{})
	c.DropAcks(3)
	must(t, p.Send(t.Context(), message("k", "once")))
	if stats := c.Stats(); stats.DroppedAcks != 3 || stats.DuplicateBatches < 3 {
		t.Errorf("the fault did not happen: %+v", stats)
	}
	expectLog(t, c, "once")
}

func TestLostReplyPastTheDeadlineIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	c, wires := brokertest.New(t), new(cable)
	p := onCluster(t, c, 1, producer.Config{Dialer: wires.dialer()})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wires.onLoss.Store(new(func() { wires.setOut(true); cancel() }))
	c.DropAcks(1)
	unknown(t, p.Send(ctx, message("k", "stored")), context.Canceled)

	wires.setOut(false)
	must(t, p.Send(t.Context(), message("k", "next")))
	if stats := c.Stats(); stats.DroppedAcks != 1 || stats.DuplicateRecords == 0 {
		t.Errorf("the fault did not happen: %+v", stats)
	}
	expectLog(t, c, "stored", "next")
}

func TestOutageOpensNoGap(t *testing.T) {
	t.Parallel()
	c, wires := brokertest.New(t), new(cable)
	p := onCluster(t, c, 1, producer.Config{Dialer: wires.dialer()})
	var want []string
	sendFive := func() {
		for range 5 {
			want = append(want, strconv.Itoa(len(want)))
			must(t, p.Send(t.Context(), message("k", want[len(want)-1])))
		}
	}
	sendFive()
	wires.setOut(true)
	for i := range 3 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		value := fmt.Sprint("during the outage ", i)
		err := p.Send(ctx, message("k", value))
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		// One may have left before the producer knew that its connection was dead.
		if errors.Is(err, producer.ErrOutcomeUnknown) {
			want = append(want, value)
		}
	}
	wires.setOut(false)
	sendFive()
	expectLog(t, c, want...)
}

func TestIsolatedLeaderIsLeftForItsSuccessor(t *testing.T) {
	t.Parallel()
	c := brokertest.New(t)
	p := onCluster(t, c, 1, producer.Config{RequestTimeout: time.Hour})
	must(t, p.Send(t.Context(), message("k", "before")))
	old := leaderOf(t, c, 0)
	c.Isolate(old)
	stored(t, async(t.Context(), t, p, message("k", "during")), async(t.Context(), t, p, message("k", "behind")))
	if leaderOf(t, c, 0) == old {
		t.Error("the isolated node still leads")
	}
	c.Heal()
	expectLog(t, c, "before", "during", "behind")
}

func TestEachMessageIsStoredOnceAndInOrderThroughFaults(t *testing.T) {
	t.Parallel()
	const partitions, burst = 4, 1000
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	c, wires := brokertest.New(t, brokertest.Durable), new(cable)
	p := onCluster(t, c, partitions, producer.Config{Dialer: wires.dialer(), MaxBatchBytes: 500})

	var want [partitions][]string
	send := func() {
		for range burst {
			partition := random.IntN(partitions)
			offset := int64(len(want[partition]))
			want[partition] = append(want[partition], strconv.FormatInt(offset, 10))
			must(t, p.SendAsync(t.Context(), message(keyFor(partition, partitions), want[partition][offset]), func(m kafka.Message, err error) {
				if err != nil || m.Partition != partition || m.Offset != offset {
					t.Errorf("message %d of partition %d is said to be %d of %d: %v", offset, partition, m.Offset, m.Partition, err)
				}
			}))
		}
	}
	for _, fault := range []func(){
		func() { c.DropAcks(4); send() },
		func() { wires.setOut(false); send() },
		func() {
			node := leaderOf(t, c, random.IntN(partitions))
			c.Kill(node)
			send()
			must(t, errors.Join(p.Flush(t.Context()), c.Restart(node)))
		},
		func() { c.PowerLoss(); send(); must(t, c.Restart(1, 2, 3)) },
	} {
		send()
		fault()
		must(t, errors.Join(p.Flush(t.Context()), c.Settle(t.Context())))
	}
	if stats := c.Stats(); stats.DroppedAcks != 4 || stats.DuplicateBatches == 0 {
		t.Errorf("the faults did not happen: %+v", stats)
	}
	for partition := range partitions {
		if got, _ := logOf(t, c, partition, partitions); !slices.Equal(got, want[partition]) {
			t.Errorf("partition %d (-want +got):\n%s", partition, cmp.Diff(want[partition], got))
		}
	}
}
