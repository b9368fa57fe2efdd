package outbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/sqlrow"
)

// pass sends the rows of one list, all of one topic. While one page is read and
// sent, those before it are awaited and deleted.
type pass struct {
	*Relay
	tenancy *tenancy
	lane    *lane
	order   order
	buckets buckets
	// cancel withdraws the messages that have not left.
	cancel context.CancelFunc

	// mu guards the failure and culprit of outcome until over is set. After that
	// the callbacks of messages that we stopped waiting for change nothing.
	mu   sync.Mutex
	over bool
	outcome
}

// flight is a page that was given to the producer.
type flight struct {
	rows   []row
	stored []atomic.Bool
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
	start := time.Now()
	flights := make(chan *flight, 1)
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
		p.land(lasting, f)
	}
	stopWatching()
	tasks.Wait()

	p.mu.Lock()
	p.over, p.took = true, time.Since(start)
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
	entries, err := p.list(ctx)
	if err != nil {
		return fmt.Errorf("list rows: %w", err)
	}
	p.listed = len(entries)
	for len(entries) > 0 {
		var page []entry
		page, entries = cutPage(entries)
		brief, cancel := context.WithTimeout(ctx, statementTimeout)
		rows, err := p.box.db.read(brief, page)
		cancel()
		if err != nil {
			return fmt.Errorf("read rows: %w", err)
		}
		if p.buckets&^p.tenancy.usable() != 0 {
			return nil
		}
		f, whole := p.send(ctx, rows)
		if flights <- f; !whole {
			return nil
		}
	}
	return nil
}

func (p *pass) list(ctx context.Context) ([]entry, error) {
	condition := "topic = " + string(sqlrow.AppendBytes(nil, p.order.topic))
	if p.buckets != allBuckets {
		condition += fmt.Sprintf(" AND key_hash %% %d IN %s", bucketCount, inList(p.buckets.numbers(), itself))
	}
	if p.order.probing {
		condition += fmt.Sprintf(" AND key_hash = %d", p.order.key)
	} else if len(p.order.held) > 0 {
		condition += " AND key_hash NOT IN " + inList(p.order.held, itself)
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	entries, err := p.box.db.list(ctx, p.box.db.byTopic, condition, p.order.limit)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	return entries, p.box.db.sync(ctx)
}

// send queues rows in order, and reports whether the producer took them all.
func (p *pass) send(ctx context.Context, rows []row) (_ *flight, whole bool) {
	f := &flight{rows: rows, stored: make([]atomic.Bool, len(rows)), landed: make(chan struct{})}
	f.owed.Store(1)
	defer f.settleOne()
	if len(rows) > 0 {
		p.lane.awaitAnswer()
	}
	for i := range rows {
		err := rows[i].corrupt
		if err == nil {
			f.owed.Add(1)
			err = p.producer.SendAsync(ctx, rows[i].message, func(_ kafka.Message, err error) {
				if err == nil {
					f.stored[i].Store(true)
				} else {
					// The producer holds the partition until we return, so nothing passes this row.
					p.fail(ctx, rows[i], err)
					p.cancel()
				}
				f.settleOne()
			})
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

// land waits for the results of f and deletes the rows that were stored. It
// outlasts an outage of the database, as the next pass would send them again.
func (p *pass) land(lasting context.Context, f *flight) {
	if len(f.rows) > 0 {
		p.lane.awaitAnswer() // an answer to the page before may have ended the wait
	}
	select {
	case <-f.landed:
	case <-lasting.Done():
		return
	}
	stored := make([]row, 0, len(f.rows))
	for i := range f.rows {
		if f.stored[i].Load() {
			stored = append(stored, f.rows[i])
		}
	}
	if len(stored) == 0 {
		return
	}
	p.lane.answered()
	p.stored += len(stored)
	p.sent.Add(int64(len(stored)))
	var warned time.Time
	for pause := retry.New(firstRetry, time.Second); ; {
		ctx, cancel := context.WithTimeout(lasting, statementTimeout)
		err := p.box.db.remove(ctx, stored)
		cancel()
		if err == nil {
			return
		}
		p.box.warn(&warned, "outbox relay cannot delete the rows that it has sent", "topic", p.order.topic, "error", err)
		if pause.Wait(lasting) != nil {
			return
		}
	}
}
