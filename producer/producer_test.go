package producer_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

func TestNewReportsEveryProblem(t *testing.T) {
	_, err := producer.New(producer.Config{MaxBatchBytes: 100, BufferBytes: -1, RequestTimeout: -1, CloseTimeout: -1,
		Compression: 5, TransactionalID: "\xff", TransactionTimeout: -1})
	for _, field := range []string{"Brokers", "MaxBatchBytes is 100", "BufferBytes is -1", "RequestTimeout", "CloseTimeout",
		"Compression is 5", "TransactionalID", "TransactionTimeout"} {
		if err == nil || !strings.Contains(err.Error(), "Config."+field) {
			t.Errorf("%v does not mention %s", err, field)
		}
	}
}

func TestWithIDReplacesTheIDAndSparesTheOriginal(t *testing.T) {
	headers := func(id string) []kafka.Header {
		return []kafka.Header{{Key: "trace", Value: []byte("t")}, {Key: "idempotency-key", Value: []byte(id)}}
	}
	original := kafka.Message{Headers: headers("old")}
	got := producer.WithID(original, "new")
	if diff := cmp.Diff(headers("new"), got.Headers) + cmp.Diff(headers("old"), original.Headers); diff != "" {
		t.Error(diff)
	}
}

// placed sends one message for each key and returns their partitions.
func placed(t *testing.T, partitions int, keys ...[]byte) []int {
	m := newMock(t, partitions)
	m.accept = true
	p := m.producer(producer.Config{})
	got := make([]int, len(keys))
	for i, key := range keys {
		err := p.SendAsync(t.Context(), kafka.Message{Topic: topic, Key: key}, func(stored kafka.Message, _ error) { got[i] = stored.Partition })
		if err := errors.Join(err, p.Flush(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	return got
}

func TestKeysLandWhereJavaPutsThem(t *testing.T) {
	// The hashes are those that Apache Kafka's own test of murmur2 expects.
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107} {
		if got, want := placed(t, 97, []byte(key))[0], int(hash&0x7fffffff)%97; got != want {
			t.Errorf("%q went to partition %d, want %d", key, got, want)
		}
	}
}

func TestKeysOfAnyLengthLandWhereKafkaGoPutsThem(t *testing.T) {
	numbers, keys := make([]int, 97), [][]byte{{}}
	for i := range numbers {
		numbers[i] = i
		keys = append(keys, append(slices.Clone(keys[i]), byte(255-i*37)))
	}
	for i, got := range placed(t, len(numbers), keys...) {
		if want := (kafka.Murmur2Balancer{}).Balance(kafka.Message{Key: keys[i]}, numbers...); got != want {
			t.Errorf("%x went to partition %d, want %d", keys[i], got, want)
		}
	}
}

func TestMessagesWithoutAKeyTakeTurns(t *testing.T) {
	if diff := cmp.Diff([]int{0, 1, 2, 0, 1, 2}, placed(t, 3, make([][]byte, 6)...)); diff != "" {
		t.Error(diff)
	}
}

// impatient is a context that ends as soon as anyone would wait on it.
type impatient struct {
	context.Context
	cancel context.CancelFunc
}

func (c impatient) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}

func TestFullBufferBlocksUntilThereIsRoom(t *testing.T) {
	m, p, first := blocked(t, producer.Config{MaxBatchBytes: 1000, BufferBytes: 2100})
	big := strings.Repeat("x", 800)
	async(t.Context(), t, p, message("k", big))
	async(t.Context(), t, p, message("k", big))
	ctx, cancel := context.WithCancel(t.Context())
	err := p.SendAsync(impatient{ctx, cancel}, message("k", big), nil)
	if notStored(t, err, context.Canceled); !strings.Contains(fmt.Sprint(err), "BufferBytes") {
		t.Fatalf("a third message gave %v", err)
	}
	waiting := inBackground(func() error { return p.Send(t.Context(), message("k", big)) })
	first.answer <- 0
	for range 3 {
		m.expect(big).answer <- 0
	}
	stored(t, waiting)
}

func TestWithdrawalFreesRoomDuringAnOutage(t *testing.T) {
	_, p, _ := blocked(t, producer.Config{MaxBatchBytes: 1000, BufferBytes: 2000, CloseTimeout: 1})
	for range 4 {
		ctx, cancel := context.WithCancel(t.Context())
		result := async(ctx, t, p, message("k", strings.Repeat("x", 900)))
		cancel()
		notStored(t, receive(t, result), context.Canceled)
	}
}

func TestFlushWaitsForEarlierMessagesAndTheirCallbacks(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	unknown(t, p.Flush(ended), context.Canceled)

	entered, leave := make(chan struct{}), make(chan struct{})
	if err := p.SendAsync(t.Context(), message("k", "slow"), func(kafka.Message, error) { close(entered); <-leave }); err != nil {
		t.Fatal(err)
	}
	first.answer <- 0
	m.expect("slow").answer <- 0
	receive(t, entered)
	unknown(t, p.Flush(ended), context.Canceled)

	direct := inBackground(func() error { return p.Send(t.Context(), message("k", "direct")) })
	m.expect("direct").answer <- 0
	stored(t, direct) // though a callback is stuck
	close(leave)
	if err := p.Flush(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestCloseDeliversWhatIsQueued(t *testing.T) {
	m, p, first := blocked(t, producer.Config{MaxBatchBytes: 1000, BufferBytes: 2100})
	big := strings.Repeat("x", 800)
	queued := []<-chan error{async(t.Context(), t, p, message("k", big)), async(t.Context(), t, p, message("k", big))}
	closed := inBackground(p.Close)
	notStored(t, p.Send(t.Context(), message("k", big)), producer.ErrClosed) // it finds no room, whenever it comes
	first.answer <- 0
	m.expect(big).answer <- 0
	m.expect(big).answer <- 0
	stored(t, append(queued, closed)...)
	notStored(t, p.Send(t.Context(), message("k", "late")), producer.ErrClosed)
	notStored(t, p.Send(t.Context(), kafka.Message{Topic: "unseen"}), producer.ErrClosed)
}

func TestCloseTellsWhatItCouldNotDeliver(t *testing.T) {
	_, p, _ := blocked(t, producer.Config{CloseTimeout: time.Millisecond})
	queued := async(t.Context(), t, p, message("k", "queued"))
	unknown(t, p.Close(), producer.ErrClosed)
	notStored(t, receive(t, queued), producer.ErrClosed)
	unknown(t, p.Close(), producer.ErrClosed)
}

func TestUnreachableClusterIsNamedInTheError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	dials := 0
	p := newProducer(t, producer.Config{Brokers: []string{"mock:1"}, Dialer: &kafka.Dialer{
		DialFunc: func(context.Context, string, string) (net.Conn, error) {
			if dials++; dials == 5 {
				cancel()
			}
			return nil, errors.New("the cable is out")
		},
	}})
	err := p.Send(ctx, message("k", "v"))
	if notStored(t, err, context.Canceled); !strings.Contains(err.Error(), "the cable is out") {
		t.Errorf("got %v", err)
	}
}

func TestEveryAcceptedMessageGetsOneResultWhileCloseRaces(t *testing.T) {
	m := newMock(t, 4)
	m.accept = true
	for round := range 20 {
		p := m.producer(producer.Config{MaxBatchBytes: 500, BufferBytes: 2000})
		var senders, results sync.WaitGroup
		var closing sync.Once
		for sender := range 4 {
			senders.Go(func() {
				for i := 0; ; i++ {
					if i == 5*round {
						closing.Do(func() { senders.Go(func() { _ = p.Close() }) })
					}
					msg := kafka.Message{Topic: fmt.Sprint("t", i%3), Key: fmt.Append(nil, i)}
					results.Add(1)
					var err error
					if sender%2 == 0 {
						err = p.SendAsync(t.Context(), msg, func(kafka.Message, error) { results.Done() })
					} else if err = p.Send(t.Context(), msg); err == nil {
						results.Done()
					}
					if err != nil {
						results.Done()
						notStored(t, err, producer.ErrClosed)
						return
					}
				}
			})
		}
		senders.Wait()
		stored(t, inBackground(func() error { results.Wait(); return p.Close() }))
	}
}
