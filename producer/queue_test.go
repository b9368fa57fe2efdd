package producer_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

func TestMessagesWithoutCallbacksKeepTheirOwnContextsAndPlaces(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	doomed, cancel := context.WithCancel(t.Context())
	var kept []string
	for i := range 300 {
		msg, ctx := message(strconv.Itoa(i), strconv.Itoa(i)), t.Context()
		var done func(kafka.Message, error)
		switch want := int64(100 + len(kept)); i % 7 {
		case 2, 3:
			ctx = doomed
		case 6:
			done = func(stored kafka.Message, err error) {
				if stored.Offset != want || string(stored.Value) != strconv.Itoa(i) || err != nil {
					t.Errorf("message %d got %q at %d, want offset %d: %v", i, stored.Value, stored.Offset, want, err)
				}
			}
			fallthrough
		default:
			kept = append(kept, strconv.Itoa(i))
		}
		must(t, p.SendAsync(ctx, msg, done))
	}
	cancel()
	first.answer <- 0
	m.expect(strings.Join(kept, " ")).answer <- 0
	err := p.Flush(t.Context())
	if notStored(t, err, context.Canceled); !strings.HasPrefix(fmt.Sprint(err), fmt.Sprint(300-len(kept), " of")) {
		t.Errorf("%d were kept, and Flush gave %v", len(kept), err)
	}
}

func TestOffsetCountsTheMessagesWithoutCallbacks(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	for range 3 {
		must(t, p.SendAsync(t.Context(), message("k", "v"), nil))
	}
	offset := make(chan int64, 1)
	must(t, p.SendAsync(t.Context(), message("k", "v"), func(stored kafka.Message, _ error) { offset <- stored.Offset }))
	first.answer <- 0
	m.expect("v v v v").answer <- 0
	if got := receive(t, offset); got != 103 {
		t.Errorf("the fourth message of a batch at 100 is at %d", got)
	}
}

func TestRoomGoesToThoseWhoWaitInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, p, first := blocked(t, producer.Config{MaxBatchBytes: 1000, BufferBytes: 2400})
		big := strings.Repeat("x", 800)
		async(t.Context(), t, p, message("k", big))
		async(t.Context(), t, p, message("k", big))
		ctx, cancel := context.WithCancel(t.Context())
		large := inBackground(func() error { return p.SendAsync(ctx, message("k", big), nil) })
		synctest.Wait()
		small := inBackground(func() error { return p.SendAsync(t.Context(), message("k", "small"), nil) })
		if synctest.Wait(); len(small) > 0 {
			t.Fatal("a small message passed a large one that was waiting")
		}
		cancel()
		notStored(t, receive(t, large), context.Canceled)
		stored(t, small) // though no room was freed
		first.answer <- 0
		m.expect(big).answer <- 0
		m.expect(big + " small").answer <- 0
	})
}

func TestWithdrawalsGiveBackExactlyTheRoomThatTheyTook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, p, first := blocked(t, producer.Config{MaxBatchBytes: 1000, BufferBytes: 2000, CloseTimeout: 1})
		fill := func() (taken int) {
			for ; ; taken++ {
				ctx, cancel := context.WithCancel(t.Context())
				waiting := inBackground(func() error { return p.SendAsync(ctx, message("k", "v"), nil) })
				synctest.Wait()
				if full := len(waiting) == 0; full {
					cancel()
					return taken
				}
				defer cancel()
			}
		}
		before := fill()
		time.Sleep(time.Second)
		async(t.Context(), t, p, message("other", "kept"))
		fill()
		first.answer <- 0
		m.expect("kept").answer <- 0
		async(t.Context(), t, p, message("k", "first"))
		m.expect("first")
		if after := fill(); after != before || before == 0 {
			t.Errorf("the buffer took %d messages at first, and then %d", before, after)
		}
	})
}

// slowWriter returns from a write, whose bytes have passed, only once it is let.
type slowWriter struct {
	net.Conn
	held *atomic.Bool
	let  chan struct{}
}

func (c slowWriter) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if c.held.Load() {
		<-c.let
	}
	return n, err
}

func TestBatchHasNoResultWhileAWriteMayReadItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		m.accept = true
		var held atomic.Bool
		dial, let := m.dialer.DialFunc, make(chan struct{})
		m.dialer.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			return slowWriter{conn, &held, let}, err
		}
		p := m.producer(producer.Config{})
		must(t, p.Send(t.Context(), message("k", "connects")))
		synctest.Wait()
		held.Store(true)
		result := async(t.Context(), t, p, message("k", "v"))
		if synctest.Wait(); len(result) > 0 {
			t.Error("the batch was let go during its write")
		}
		close(let)
		stored(t, result)
	})
}

func TestMessageGetsTheMillisecondInWhichItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		m.accept = true
		p := m.producer(producer.Config{})
		for i := range 100 {
			time.Sleep(time.Duration(i%9) * 100 * time.Microsecond)
			want := time.Now().Truncate(time.Millisecond)
			must(t, p.SendAsync(t.Context(), message("k", "v"), func(stored kafka.Message, _ error) {
				if !stored.Time.Equal(want) {
					t.Errorf("message %d has %v, want %v", i, stored.Time, want)
				}
			}))
		}
		must(t, p.Flush(t.Context()))
	})
}
