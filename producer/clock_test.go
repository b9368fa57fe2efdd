package producer_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire/wiretest"
	"github.com/onceward/onceward/producer"
)

// These tests run on synctest's clock, which moves only when all wait for it.

func TestNoSendWaitsOnATimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 4)
		m.accept = true
		p := m.producer(producer.Config{})
		start := time.Now()
		for i := range 100 {
			if err := p.Send(t.Context(), message(strconv.Itoa(i), "v")); err != nil {
				t.Fatal(err)
			}
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the sends waited %v", waited)
		}
	})
}

func TestBatchesInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		var received atomic.Int64
		m.dialer.DialFunc = wiretest.InMemory(wiretest.Script{Answer: m.answer, Received: func(req kmsg.Request) {
			if req.Key() == kmsg.Produce.Int16() {
				received.Add(1)
			}
		}})
		p := m.producer(producer.Config{MaxBatchBytes: 128})
		alone := strings.Repeat("x", 50)
		expectInFlight := func(when string, want int64) {
			received.Store(0)
			for range 8 {
				async(t.Context(), t, p, message("k", alone))
			}
			if synctest.Wait(); received.Load() != want {
				t.Errorf("%s: %d in flight, want %d", when, received.Load(), want)
			}
			for range 8 {
				m.expect(alone).answer <- 0
			}
			synctest.Wait()
		}
		expectInFlight("at first", 1)
		expectInFlight("once acknowledged", 5)
		time.Sleep(time.Hour)
		expectInFlight("after an hour", 1)
	})
}

func TestBrokerThatDropsAllPacketsIsLeftForItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		var dark atomic.Bool
		healthy, failing := m.dialer.DialFunc, wiretest.InMemory(wiretest.Script{Answer: func(ctx context.Context, req kmsg.Request) kmsg.Response {
			if dark.Load() {
				<-ctx.Done()
				return nil
			}
			return m.answer(ctx, req)
		}})
		m.accept, m.dialer.Timeout = true, time.Hour
		m.dialer.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			switch {
			case addr != "mock:1":
				return healthy(ctx, network, addr)
			case dark.Load():
				<-ctx.Done()
				return nil, ctx.Err()
			default:
				return failing(ctx, network, addr)
			}
		}
		p := m.producer(producer.Config{RequestTimeout: time.Hour})
		stored(t, async(t.Context(), t, p, message("k", "before")))
		dark.Store(true)
		m.change(func() { m.leaders[0] = 1 })
		stored(t, async(t.Context(), t, p, message("k", "after")))
	})
}

func TestLongOutageIsPacedLoggedAndSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		var down atomic.Bool
		var dials atomic.Int64
		dial := m.dialer.DialFunc
		m.dialer.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if down.Load() {
				dials.Add(1)
				return nil, errors.New("the cable is out")
			}
			return dial(ctx, network, addr)
		}
		var log strings.Builder
		p := m.producer(producer.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		result := async(t.Context(), t, p, message("k", "v"))
		attempt := m.expect("v")
		down.Store(true)
		attempt.answer <- errHangUp
		time.Sleep(65 * time.Second)
		down.Store(false)
		m.expect("v").answer <- 0
		stored(t, result, inBackground(p.Close))
		if warnings := strings.Count(log.String(), "the cable is out"); warnings != 6 || dials.Load() > 65*20 {
			t.Errorf("%d dials, and this log:\n%s", dials.Load(), &log)
		}
	})
}

func TestNewPartitionsAreNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		p := m.producer(producer.Config{})
		for partition := range int32(2) {
			async(t.Context(), t, p, message(keyFor(1, 2), "v"))
			a := m.expect("v")
			if a.answer <- 0; a.partition != partition {
				t.Errorf("it went to partition %d, want %d", a.partition, partition)
			}
			m.change(func() { m.leaders = []int32{0, 1} })
			time.Sleep(2 * time.Minute)
		}
	})
}

func TestLeaderThatRefusesOurCredentialsFailsTheMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 2)
		dial := m.dialer.DialFunc
		m.dialer.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == "mock:2" {
				return nil, kafka.SASLAuthenticationFailed
			}
			return dial(ctx, network, addr)
		}
		notStored(t, m.producer(producer.Config{}).Send(t.Context(), message(keyFor(1, 2), "v")), kafka.SASLAuthenticationFailed)
	})
}
