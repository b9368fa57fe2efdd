package main

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
)

const ticketHeader = "shop-ticket"

// tickets tells the shop when it is done. Every message of this run, resends
// too, carries a ticket of its own, which is redeemed once a handler has
// finished with it. The tables have no say in that, so the audit is independent.
type tickets struct {
	run     string
	planned int

	mu      sync.Mutex
	issued  int
	open    map[string]bool
	changed chan struct{}
}

type progress struct{ planned, issued, handled int }

func newTickets(rounds []round) *tickets {
	t := &tickets{run: rand.Text()[:10], open: map[string]bool{}, changed: make(chan struct{})}
	for _, r := range rounds {
		t.planned += len(r.before) + len(r.after)
	}
	return t
}

func (t *tickets) issue(m kafka.Message) kafka.Message {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.issued++
	ticket := t.run + strconv.Itoa(t.issued)
	t.open[ticket] = true
	m.Headers = append(m.Headers, kafka.Header{Key: ticketHeader, Value: []byte(ticket)})
	return m
}

func ticketOf(m *consumer.Message) string {
	for _, h := range m.Headers {
		if h.Key == ticketHeader {
			return string(h.Value)
		}
	}
	return ""
}

func (t *tickets) isOpen(m *consumer.Message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[ticketOf(m)]
}

func (t *tickets) redeem(messages []*consumer.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range messages {
		delete(t.open, ticketOf(m))
	}
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *tickets) progress() progress {
	p, _ := t.follow()
	return p
}

// follow also returns a channel that is closed when more has been handled.
func (t *tickets) follow() (progress, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return progress{planned: t.planned, issued: t.issued, handled: t.issued - len(t.open)}, t.changed
}

func (t *tickets) awaitHandled(ctx context.Context, n int) error {
	for {
		p, changed := t.follow()
		if p.handled >= n {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
