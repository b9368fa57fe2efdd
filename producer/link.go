package producer

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/internal/wire"
)

const (
	// maxRequests is how many requests one connection has in flight. While it
	// is reached, messages gather into larger batches.
	maxRequests = window
	// requestBytes is the size at which a request takes no further batch.
	requestBytes = 2 << 20
)

// link carries batches to one broker, over one connection at a time.
type link struct {
	node int32
	wake wake.Signal

	ready    []*partition // those with a batch to send, longest waiting first
	requests int          // in flight
	hangUp   context.CancelFunc
}

// link returns the link to node, starting it if need be. It needs p.mu.
func (p *Producer) link(node int32) *link {
	l := p.links[node]
	if l == nil {
		l = &link{node: node, wake: wake.NewSignal()}
		p.links[node] = l
		p.network.Go(func() {
			for l.wake.Wait(p.running) {
				p.connect(l)
			}
		})
	}
	return l
}

// connect serves l over one connection. When it returns, every batch that it
// launched has landed, so none can be overtaken on the next.
func (p *Producer) connect(l *link) {
	ctx, cancel := context.WithCancel(p.running)
	defer cancel()
	p.mu.Lock()
	l.hangUp = cancel
	idle := len(l.ready) == 0
	p.mu.Unlock()
	if idle {
		return
	}
	conn, err := p.cluster.Dial(ctx, l.node)
	if err != nil {
		p.unreachable(l, err)
		return
	}

	defer context.AfterFunc(ctx, conn.Close)()
	p.write(ctx, l, conn)
	conn.Close()
	l.wake.Raise()
}

func (p *Producer) write(ctx context.Context, l *link, conn *wire.Conn) {
	var encoder encoder
	for used, crowded := false, false; ctx.Err() == nil; {
		if err := conn.Err(); err != nil {
			if !used {
				// Without a pause we would dial such a broker in a tight loop.
				p.unreachable(l, err)
			}
			return
		}
		if r := p.launchAll(l); r != nil {
			used, crowded = true, r.waiters > 1
			p.transmit(l, r, conn, encoder.encode(r, &p.config))
			encoder.forget()
		} else if l.wake.Wait(ctx) && crowded {
			// Callers of Send that one answer woke come back together. The first
			// has woken us ahead of the others, who can share its request.
			runtime.Gosched()
		}
	}
}

// transmit writes r, which lands once the answer has come and the write is over,
// as that reads the batches' memory. A failure can come before the write ends.
func (p *Producer) transmit(l *link, r *request, conn *wire.Conn, encoded kmsg.Request) {
	landIfLast := func() {
		if r.halfDone.Swap(true) {
			p.landAll(l, r)
		}
	}
	// The broker's own time-out should come first, as it keeps the connection.
	deadline := time.Now().Add(p.config.RequestTimeout + p.config.RequestTimeout/2)
	conn.SendThen(encoded, deadline, func(resp kmsg.Response, err error) {
		r.readAnswer(resp, err)
		landIfLast()
	})
	landIfLast()
}

func (p *Producer) unreachable(l *link, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running.Err() != nil {
		return
	}
	p.config.Logger.Debug("producer cannot reach a broker", "broker", l.node, "error", cause)
	ready := l.ready
	l.ready = nil
	for _, part := range ready {
		part.listedOn = nil
		part.obstruct(cause)
		p.settle(part)
	}
}

// launchAll makes a request of one batch from each ready partition. It returns
// nil if there is nothing to send or no room in flight.
func (p *Producer) launchAll(l *link) *request {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(l.ready) == 0 || l.requests == maxRequests {
		return nil
	}
	r := &request{attempts: make([]attempt, 0, len(l.ready))}
	if p.tx != nil {
		r.protocol = p.tx.protocol
	}
	now := time.Now()
	size, taken := 0, 0
	for ; taken < len(l.ready) && size < requestBytes; taken++ {
		part := l.ready[taken]
		part.listedOn = nil
		if b := p.launch(part, now); b != nil {
			part.via = l
			size += b.records.Size()
			r.waiters += b.waiters
			r.attempts = append(r.attempts, attempt{batch: b})
		}
	}
	l.ready = slices.Delete(l.ready, 0, taken)
	if len(r.attempts) == 0 {
		return nil
	}
	for _, a := range r.attempts {
		p.schedule(a.batch.partition)
	}
	l.requests++
	return r
}

func (p *Producer) launch(part *partition, now time.Time) *batch {
	for part.holds == 0 {
		b := part.due(now)
		if b == nil {
			break
		}
		if !b.hasCancelled() {
			if b.left && p.telemetry != nil {
				p.telemetry.Retried(part.topic.name)
			}
			part.launch()
			return b
		}
		p.withdraw(part)
	}
	p.schedule(part)
	return nil
}

func (p *Producer) landAll(l *link, r *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, a := range r.attempts {
		part := a.batch.partition
		if a.err == nil {
			part.waitingSince = now
		} else {
			p.config.Logger.Debug("producer attempt failed", "topic", part.topic.name, "partition", part.index, "broker", l.node, "error", a.err)
		}
		if lostSequence := part.land(a.batch, a.offset, a.err, now); lostSequence {
			p.config.Logger.Warn("broker lost the producer's sequence: the topic was emptied or re-created, or acknowledged messages are gone",
				"topic", part.topic.name, "partition", part.index, "broker", l.node)
		}
		p.settle(part)
	}
	if l.requests--; len(l.ready) > 0 {
		l.wake.Raise()
	}
}
