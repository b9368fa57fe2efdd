package outbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
)

// pass sends one topic's rows of a round. While one page is
// sent, the one before it is awaited, and earlier ones are deleted.
type pass struct {
	*Relay
	tenancy *tenancy
	remover *remover
	lane    *lane
	order   order
	buckets buckets
	// cancel withdraws the messages that have not left.
	cancel context.CancelFunc
	// pages is closed after the last.
	pages chan *page
	// Only the loop uses these: the bytes that it has put in pages, the most that
	// one of those has yet to load, and whether their round has ended.
	memory, loads int
	straggles     bool

	// mu guards the failure and culprit of outcome until over is set. After that
	// the callbacks of messages that we stopped waiting for change nothing.
	mu   sync.Mutex
	over bool
	outcome
}

// charge counts next among what p holds. The large messages of one page at a time are in memory.
func (p *pass) charge(next *page) {
	loads := max(p.loads, next.bytes-next.room.size)
	p.memory += next.room.size + cap(next.rows)*rowBytes + loads - p.loads
	p.loads = loads
}

// flight is a page that was given to the producer.
type flight struct {
	rows []row
	// owed counts the rows without a result, and one more until all are queued.
	owed   atomic.Int64
	landed chan struct{}
}

func (f *flight) settleOne() {
	if f.owed.Add(-1) == 0 {
		close(f.landed)
	}
}

// run stops sending when ctx ends, and stops waiting and deleting when lasting does.
func (p *pass) run(ctx, lasting context.Context) {
	flights := make(chan *flight)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		defer close(flights)
		if err := p.sendAll(ctx, flights); err != nil {
			p.fail(ctx, row{}, err)
		}
	})
	watching, stopWatching := context.WithCancel(ctx)
	tasks.Go(func() { p.cancelWhenLeaseEnds(watching) })
	for f := range flights {
		if sent := p.land(lasting, f); len(sent.stamps) > 0 {
			tasks.Add(1)
			sent.done, sent.rivalled = tasks.Done, ctx.Err() != nil || p.buckets&^p.tenancy.usable() != 0
			p.remover.add(lasting, sent)
		}
	}
	stopWatching()
	tasks.Wait()

	p.mu.Lock()
	p.over = true
	p.mu.Unlock()
	p.cancel()
	if isRefusal(p.failure) {
		p.lane.answered()
	}
}

// cancelWhenLeaseEnds does not leave that to the loop, which may be waiting for the database.
func (p *pass) cancelWhenLeaseEnds(ctx context.Context) {
	for {
		left := time.Until(p.tenancy.term.Load().ends)
		if left <= 0 {
			p.cancel()
			return
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return
		}
	}
}

// fail records err if it is the first, and not a mere result of ctx's end.
func (p *pass) fail(ctx context.Context, culprit row, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil && !p.over && ctx.Err() == nil {
		p.failure, p.culprit = err, culprit
	}
}

func (p *pass) sendAll(ctx context.Context, flights chan<- *flight) error {
	for page := range p.pages {
		rows := page.rows[:min(len(page.rows), p.order.limit-p.listed)]
		p.listed += len(rows)
		if err := p.box.db.load(ctx, rows, &page.room); err != nil {
			return fmt.Errorf("read large messages: %w", err)
		}
		if p.buckets&^p.tenancy.usable() != 0 {
			return nil
		}
		f, whole := p.send(ctx, rows)
		page.room.release()
		if flights <- f; !whole || p.listed == p.order.limit {
			return nil
		}
	}
	return nil
}

// send queues rows in order, and reports whether the producer took them all.
func (p *pass) send(ctx context.Context, rows []row) (_ *flight, whole bool) {
	f := &flight{rows: rows, landed: make(chan struct{})}
	f.owed.Store(1)
	defer f.settleOne()
	if len(rows) > 0 {
		p.lane.awaitAnswer()
	}
	done := func(m kafka.Message, err error) {
		r, _ := m.WriterData.(*row)
		if r.stored = err == nil; !r.stored {
			// The producer holds the partition until we return, so nothing passes this row.
			p.fail(ctx, *r, err)
			p.cancel()
		}
		f.settleOne()
	}
	message := kafka.Message{Topic: p.order.topic}
	for i := range rows {
		if rows[i].packed == nil {
			return f, false // it was deleted, so the next round knows better what is left
		}
		err := unpack(rows[i].packed, &message)
		if err == nil {
			f.owed.Add(1)
			message.WriterData = &rows[i]
			err = p.producer.SendAsync(ctx, message, done)
			if err == nil {
				continue
			}
			f.settleOne()
		}
		p.fail(ctx, rows[i], err)
		return f, false
	}
	return f, true
}

// land waits for the results of f, and returns the rows that were stored.
func (p *pass) land(lasting context.Context, f *flight) (sent receipt) {
	if len(f.rows) > 0 {
		p.lane.awaitAnswer() // an answer to the page before may have ended the wait
	}
	select {
	case <-f.landed:
	case <-lasting.Done():
		return sent
	}
	sent.stamps = make([]stamp, 0, len(f.rows))
	for i := range f.rows {
		if f.rows[i].stored {
			sent.stamps, sent.bytes = append(sent.stamps, f.rows[i].stamp), sent.bytes+f.rows[i].size
		}
	}
	if len(sent.stamps) > 0 {
		p.lane.answered()
		p.stored += len(sent.stamps)
		p.count(int64(len(sent.stamps)), 0)
	}
	return sent
}
