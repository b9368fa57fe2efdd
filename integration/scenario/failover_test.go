package scenario_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/producer"
)

// logWitness holds what the clients of one partition have been told.
type logWitness struct {
	mu    sync.Mutex
	acked map[int64]string
	read  []string
	// floor is the longest that the log has been shown to be, to anyone.
	floor int64
	// ends counts the answers about the log's end, by node.
	ends map[int]int
}

func (w *logWitness) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// write sends a message at a time until stop ends, and leaves none in doubt.
func (w *logWitness) write(stop context.Context, t *testing.T, p *producer.Producer, topic, writer string) {
	for n := 0; stop.Err() == nil; n++ {
		result := make(chan error, 1)
		message := kafka.Message{Topic: topic, Value: fmt.Appendf(nil, "%s-%d", writer, n)}
		err := p.SendAsync(t.Context(), message, func(stored kafka.Message, err error) {
			defer func() { result <- err }()
			if err != nil {
				return
			}
			w.locked(func() {
				if other, taken := w.acked[stored.Offset]; taken {
					t.Errorf("offset %d was acknowledged for %s, and again for %s", stored.Offset, other, message.Value)
				}
				w.acked[stored.Offset], w.floor = string(message.Value), max(w.floor, stored.Offset+1)
			})
		})
		if err == nil {
			select {
			case err = <-result:
			case <-t.Context().Done():
				return
			}
		}
		if err != nil {
			t.Errorf("send %s: %v", message.Value, err)
			return
		}
	}
}

func (w *logWitness) follow(stop context.Context, t *testing.T, reader *consumer.Consumer) {
	for {
		m, err := reader.Fetch(stop)
		if err != nil {
			if stop.Err() == nil {
				t.Error(err)
			}
			return
		}
		w.locked(func() {
			if m.Offset != int64(len(w.read)) {
				t.Errorf("after %d messages the reader got offset %d", len(w.read), m.Offset)
			}
			w.read, w.floor = append(w.read, string(m.Value)), max(w.floor, m.Offset+1)
		})
	}
}

// sample keeps asking a node where the log ends. It may refuse, but it may not
// name an end below what anyone was shown before the question.
func (w *logWitness) sample(stop context.Context, t *testing.T, probe nodeProbe, node int) {
	for tick := time.Tick(2 * time.Millisecond); stop.Err() == nil; <-tick {
		var floor int64
		w.locked(func() { floor = w.floor })
		if end, err := probe.end(stop, node); err == nil {
			if end < floor {
				t.Errorf("the log had reached %d, and then node %d said that it ends at %d", floor, node, end)
			}
			w.locked(func() { w.floor, w.ends[node] = max(w.floor, end), w.ends[node]+1 })
		}
	}
}

// awaitService returns once more has been written and read, and leader has told its end.
func (w *logWitness) awaitService(t *testing.T, leader int) {
	t.Helper()
	var read, ends int
	w.locked(func() { read, ends = int(w.floor)+200, w.ends[leader]+1 })
	wait.For(t, fmt.Sprintf("node %d to serve", leader), func(context.Context) (err error) {
		w.locked(func() {
			if len(w.read) < read || w.ends[leader] < ends {
				err = fmt.Errorf("%d of %d messages are read, and %d of %d ends told", len(w.read), read, w.ends[leader], ends)
			}
		})
		return err
	})
}

func TestAcrossFailoversEachAcknowledgedWriteIsReadAndTheLogNeverGoesBack(t *testing.T) {
	kafkatest.EachPrivate(t, func(t *testing.T, c kafkatest.Killable) {
		topic, logger := c.Topic(t, 1), slog.New(slog.NewTextHandler(t.Output(), nil))
		// The reader commits nothing, so its window must hold the whole log.
		config := consumer.Config{
			Brokers: c.Addrs(), GroupID: c.Name(t), Topics: []string{topic}, Window: 1 << 20, WindowBytes: 1 << 28, Logger: logger,
		}
		reader, err1 := consumer.New(config)
		p, err2 := producer.New(producer.Config{Brokers: c.Addrs(), Logger: logger})
		if err := errors.Join(err1, err2); err != nil {
			t.Fatal(err)
		}
		w, probe := &logWitness{acked: map[int64]string{}, ends: map[int]int{}}, newNodeProbe(t, c, topic)
		var writers, readers sync.WaitGroup
		t.Cleanup(func() {
			writers.Wait()
			readers.Wait()
			if err := errors.Join(p.Close(), reader.Close()); err != nil {
				t.Error(err)
			}
		})
		writing, stopWriting := context.WithCancel(t.Context())
		defer stopWriting()
		readers.Go(func() { w.follow(t.Context(), t, reader) })
		for node := 1; node <= 3; node++ {
			writers.Go(func() { w.write(writing, t, p, topic, fmt.Sprint("writer", node)) })
			readers.Go(func() { w.sample(t.Context(), t, probe, node) })
		}

		leader := c.Leader(t, topic, 0)
		w.awaitService(t, leader)
		for range 2 {
			victim := leader
			c.Kill(t, victim)
			leader = c.Leader(t, topic, 0)
			t.Logf("node %d has replaced node %d", leader, victim)
			w.awaitService(t, leader)
			c.Restart(t, victim)
			c.Settle(t)
			leader = c.Leader(t, topic, 0)
		}
		stopWriting()
		writers.Wait()
		w.expectOneHistory(t, config)
	})
}

// expectOneHistory compares what was acknowledged with what was read at the time, and with what is there now.
func (w *logWitness) expectOneHistory(t *testing.T, config consumer.Config) {
	t.Helper()
	wait.For(t, "the reader to catch up", func(context.Context) (err error) {
		w.locked(func() {
			if int64(len(w.read)) < w.floor {
				err = fmt.Errorf("it has %d of %d messages", len(w.read), w.floor)
			}
		})
		return err
	})
	var final []string
	for m, err := range consumer.Scan(t.Context(), config, consumer.Range{Topic: config.Topics[0]}) {
		if err != nil {
			t.Fatal(err)
		}
		final = append(final, string(m.Value))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.read) != len(w.acked) || len(final) != len(w.acked) {
		t.Fatalf("%d messages were acknowledged and %d read, and the log has %d", len(w.acked), len(w.read), len(final))
	}
	for offset, value := range final {
		if acked := w.acked[int64(offset)]; acked != value || w.read[offset] != value {
			t.Fatalf("offset %d was acknowledged for %q and read as %q, and holds %q", offset, acked, w.read[offset], value)
		}
	}
	t.Logf("%d messages; ends told by each node: %v", len(final), w.ends)
}
