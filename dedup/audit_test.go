package dedup_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

type pipeline struct {
	*testing.T
	ctx    context.Context
	config consumer.Config
}

func newPipeline(t *testing.T) *pipeline {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cluster := brokertest.New(t)
	p := &pipeline{t, ctx, consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}}}
	p.must(cluster.CreateTopic(ctx, "orders", 1))
	return p
}

func (p *pipeline) must(errs ...error) {
	p.Helper()
	if err := errors.Join(errs...); err != nil {
		p.Fatal(err)
	}
}

func order(id, key, value string) kafka.Message {
	m := kafka.Message{Topic: "orders", Key: []byte(key), Value: []byte(value)}
	if id == "" {
		return m
	}
	return producer.WithID(m, id)
}

func (p *pipeline) send(messages ...kafka.Message) {
	sender, err := producer.New(producer.Config{Brokers: p.config.Brokers})
	p.must(err)
	for _, m := range messages {
		p.must(sender.SendAsync(p.ctx, m, nil))
	}
	p.must(sender.Close())
}

// consume commits the next n messages, after h has had each.
func (p *pipeline) consume(n int, h consumer.Handler) {
	c, err := consumer.New(p.config)
	p.must(err)
	for range n {
		m, err := c.Fetch(p.ctx)
		p.must(err)
		if cause := errors.Join(h.Handle(p.ctx, []*consumer.Message{m})...); cause != nil {
			p.must(h.Park(p.ctx, m, cause))
		}
		p.must(c.Commit(p.ctx, m))
	}
	p.must(c.Close())
}

func (p *pipeline) audit(store dedup.Ledger) (statuses []dedup.Status, err error) {
	for finding, err := range dedup.Audit(p.ctx, store, p.config, consumer.Range{Topic: "orders"}) {
		if err != nil {
			return statuses, err
		}
		if finding.Message.Offset != int64(len(statuses)) {
			p.Fatalf("finding %d is for offset %d", len(statuses), finding.Message.Offset)
		}
		statuses = append(statuses, finding.Status)
	}
	return statuses, nil
}

func TestAuditTellsWhatBecameOfEachMessage(t *testing.T) {
	p := newPipeline(t)
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	p.must(err)
	defer func() { p.must(db.Close()) }()
	store, err := sqldedup.SQLite(p.ctx, db, sqldedup.Config{Name: "billing", Logger: slog.New(slog.DiscardHandler)})
	p.must(err)

	p.send(order("a", "1", "10"), order("a", "1", "10"), order("a", "1", "99"), order("b", "2", "bad"), order("c", "2", "10"), order("", "3", "10"))
	p.consume(6, store.Handler(func(_ context.Context, _ *sqldedup.Tx, m *consumer.Message) error {
		if string(m.Value) == "bad" {
			return consumer.Permanent(errors.New("not an order"))
		}
		return nil
	}))
	p.send(order("skipped", "4", "10"), order("unread", "4", "10"))
	p.consume(1, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return nil }))

	want := []dedup.Status{dedup.Applied, dedup.Duplicate, dedup.Conflicting, dedup.Parked, dedup.Parked, dedup.Parked, dedup.Missing, dedup.Pending}
	if got, err := p.audit(store); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

type ledgerFunc func([]*consumer.Message) ([]dedup.Claim, error)

func (f ledgerFunc) Lookup(_ context.Context, messages []*consumer.Message) ([]dedup.Claim, error) {
	return f(messages)
}

func TestAuditOfClaimsThatNoConsumerMade(t *testing.T) {
	p := newPipeline(t)
	p.send(order("a", "", ""), order("b", "", ""), order("c", "", ""), order("d", "", ""))
	p.consume(3, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return nil }))
	got, err := p.audit(ledgerFunc(func([]*consumer.Message) ([]dedup.Claim, error) {
		return []dedup.Claim{{State: dedup.ClaimApplied, Partition: -1, Offset: -1}, {State: dedup.ClaimDiscarded}, {State: dedup.ClaimExpired}, {State: dedup.ClaimExpired}}, nil
	}))
	if fmt.Sprint(got) != "[applied discarded expired pending]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAuditHoldsAPageAtATimeAndEndsWithTheStoresError(t *testing.T) {
	p := newPipeline(t)
	p.send(slices.Repeat([]kafka.Message{order("small", "", "")}, 1500)...)
	p.send(slices.Repeat([]kafka.Message{order("large", "", string(make([]byte, 1<<19)))}, 20)...)
	errDown := errors.New("the store is down")
	var pages []int
	got, err := p.audit(ledgerFunc(func(messages []*consumer.Message) ([]dedup.Claim, error) {
		if pages = append(pages, len(messages)); len(pages) == 3 {
			return nil, errDown
		}
		return make([]dedup.Claim, len(messages)), nil
	}))
	if !errors.Is(err, errDown) || len(got) != 1508 || !slices.Equal(pages, []int{1000, 508, 8}) {
		t.Errorf("%d findings from pages of %v, %v", len(got), pages, err)
	}
}
