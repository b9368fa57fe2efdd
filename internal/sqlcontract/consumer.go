package sqlcontract

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

// RunWithConsumers runs the tests in which real consumers feed the store from a broker.
func RunWithConsumers(t *testing.T, d Database) {
	t.Run("BadMessagesAreParkedOnceAndTheRestFlow", func(t *testing.T) { badMessagesAmongGood(t, newPipeline(t, d)) })
	t.Run("ParkingHoldsAcrossARestartAndARebalance", func(t *testing.T) { parkingHolds(t, newPipeline(t, d)) })
	t.Run("OtherKeysFlowWhileOneFailsAndItThenDrainsUnaided", func(t *testing.T) { failingKeyHeals(t, newPipeline(t, d)) })
}

type pipeline struct {
	*Fixture
	brokers  []string
	producer *producer.Producer
	// down makes the message s1 fail for the time being.
	down atomic.Bool
}

func newPipeline(t *testing.T, d Database) *pipeline {
	cluster := brokertest.New(t)
	Must(t, cluster.CreateTopic(t.Context(), "orders", 4))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	Must(t, err)
	t.Cleanup(func() { Must(t, p.Close()) })
	return &pipeline{Fixture: New(t, d), brokers: cluster.Addrs(), producer: p}
}

func (p *pipeline) send(key, id string, value []byte) {
	p.t.Helper()
	m := kafka.Message{Topic: "orders", Key: []byte(key), Value: value}
	if id != "" {
		m = producer.WithID(m, id)
	}
	Must(p.t, p.producer.Send(p.t.Context(), m))
}

// start runs a consumer with a store of its own. It applies values that are numbers in JSON.
func (p *pipeline) start(group string) (store *sqldedup.Store, stop func()) {
	store = p.Reopen(sqldedup.Config{})
	c, err := consumer.New(consumer.Config{
		Brokers: p.brokers, GroupID: group, Topics: []string{"orders"},
		SessionTimeout: 3 * time.Second, ParkAfter: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	})
	Must(p.t, err)
	ctx, cancel := context.WithCancel(p.t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- c.Run(ctx, store.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			Buffer(tx, m.ID())
			if m.ID() == "s1" && p.down.Load() {
				return errDownstream
			}
			return consumer.Permanent(json.Unmarshal(m.Value, new(int)))
		}))
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		Must(p.t, errors.Join(<-ended, c.Close()))
	})
	p.t.Cleanup(stop)
	return store, stop
}

func badMessagesAmongGood(t *testing.T, p *pipeline) {
	p.send("a", "a1", []byte("1"))
	p.send("b", "", []byte("1"))
	p.send("c", "c1", nil)
	p.send("a", "a2", []byte("2"))
	p.send("d", "d1", []byte("{x"))
	p.send("a", "a3", []byte("3"))
	// The second group is given every message again.
	for i, want := range []dedup.Stats{{Applied: 3, Parked: 3}, {Duplicates: 6}} {
		store, stop := p.start(fmt.Sprint("billing-", i))
		Await(t, func() bool { s := store.Stats(); return s.Applied+s.Parked+s.Duplicates >= 6 })
		stop()
		Equal(t, "stats", store.Stats(), want)
	}
	p.WantEffects("a1 a2 a3")
	reasons := map[string]string{"b": "producer.WithID", "c": "end of JSON", "d": "invalid character"}
	Equal(t, "number parked", len(p.parked()), len(reasons))
	for _, parked := range p.parked() {
		if want := reasons[string(parked.Message.Key)]; want == "" || !parked.Permanent || !strings.Contains(parked.Reason, want) {
			t.Errorf("got %+v, want a permanent %q", parked, want)
		}
	}
}

func parkingHolds(t *testing.T, p *pipeline) {
	queued := 0
	sendStuck := func(value string) {
		queued++
		p.send("s", fmt.Sprint("s", queued), []byte(value))
		Await(t, func() bool { return len(p.parked()) == queued })
	}
	_, stopFirst := p.start("billing")
	sendStuck("{")
	sendStuck("2")
	stopFirst()

	_, stopSecond := p.start("billing")
	sendStuck("3")
	third, stopThird := p.start("billing")
	others := 0
	Await(t, func() bool {
		others++
		p.send(fmt.Sprint("o", others), fmt.Sprint("o", others), []byte("1"))
		return third.Stats().Applied > 0
	})
	sendStuck("4")
	stopSecond()
	sendStuck("5")

	operator := p.Reopen(sqldedup.Config{})
	Must(t, operator.Discard(t.Context(), p.SeqOf("s3")))
	Must(t, operator.RetryWith(t.Context(), p.SeqOf("s1"), []byte("1")))
	p.send("s", "s6", []byte("6"))
	Await(t, func() bool { return len(p.Effects()) >= others+5 })
	stopThird()
	effects := p.Effects()
	Equal(t, "number of effects", len(effects), others+5)
	Equal(t, "effects of the key", slices.DeleteFunc(effects, func(id string) bool { return id[0] != 's' }), strings.Fields("s1 s2 s4 s5 s6"))
	p.WantParked("")
}

func failingKeyHeals(t *testing.T, p *pipeline) {
	p.down.Store(true)
	store, stop := p.start("billing")
	for i := 1; i <= 3; i++ {
		p.send("s", fmt.Sprint("s", i), []byte("1"))
		p.send("o", fmt.Sprint("o", i), []byte("1"))
		Await(t, func() bool {
			parked := p.parked()
			return len(parked) == i && parked[0].Attempts > 2*i && store.Stats().Applied == int64(i)
		})
	}
	p.down.Store(false)
	p.send("s", "s4", []byte("1"))
	Await(t, func() bool { return store.Stats().Applied == 7 })
	stop()
	p.WantEffects("o1 o2 o3 s1 s2 s3 s4")
}
