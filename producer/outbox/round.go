package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// A round has at most roundRows, and takes no more after roundBytes. It is
	// long because each begins by passing the deleted rows that are not yet purged.
	roundRows  = 4 * pageRows
	roundBytes = 32 << 20
	// roundPages is the most full pages in a round. Channels hold that many, as
	// a reader that waited would keep its connection from those it waits for.
	roundPages = roundRows/pageRows + roundBytes/pageBytes + 1

	// patience is how long a round waits for a topic that gets no answer.
	patience = 250 * time.Millisecond
)

// round sends the rows of one snapshot, with a pass for each of their topics.
type round struct {
	buckets buckets
	// orders has the topics whose pass may start only with that order.
	orders map[string]order
	// passes has nil for a topic that sits the round out. No topic gets a second
	// pass in it, which would follow a gap in the first.
	passes map[string]*pass

	reading
}

// reading is what came of reading a selection.
type reading struct {
	rows int
	took time.Duration
	// frontier is the seq of the last row if there may be more, or else 0.
	frontier int64
}

// read sorts the selected rows by topic, and hands on each page as it fills.
func (d *database) read(ctx context.Context, s selection, pages chan<- *page) (result reading, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var (
		start = time.Now()
		open  = map[string]*page{}
		kept  []*page
		bytes int
	)
	err = d.each(ctx, s, func(topic []byte, r row) error {
		p := open[string(topic)]
		if p == nil {
			p = &page{topic: string(topic)}
			open[p.topic] = p
		}
		if p.add(r); p.full() {
			open[p.topic] = &page{topic: p.topic, rows: make([]row, 0, len(p.rows))}
			if d.showsUnsynced {
				kept = append(kept, p)
			} else {
				pages <- p
			}
		}
		if result.rows, bytes = result.rows+1, bytes+r.size; result.rows < s.limit && bytes < roundBytes {
			return nil
		}
		result.frontier = r.seq
		return sqlrow.ErrEnough
	})
	result.took = time.Since(start)
	if err == nil && result.rows > 0 && d.showsUnsynced {
		err = d.sync(ctx)
	}
	if err != nil {
		return result, fmt.Errorf("read rows: %w", err)
	}
	for _, p := range open {
		if len(p.rows) > 0 {
			kept = append(kept, p)
		}
	}
	for _, p := range kept {
		pages <- p
	}
	return result, nil
}

// play runs r on the selected rows, and reports whether it started a pass. It
// returns when each has ended, but for those whose topics get no answer.
func (l *loop) play(ctx context.Context, r *round, s selection) (started bool, err error) {
	r.passes, l.playing = map[string]*pass{}, true
	defer func() { l.playing = false }()
	pages := make(chan *page, roundPages)
	go func() {
		defer close(pages)
		r.reading, err = l.box.db.read(ctx, s, pages)
	}()
	tick := time.NewTicker(leaseCheck)
	defer tick.Stop()
	for reading := pages; reading != nil || ctx.Err() == nil && l.awaits(r); {
		select {
		case p, more := <-reading:
			if more {
				started = l.deal(ctx, r, p) || started
				continue
			}
			reading = nil
			for _, p := range r.passes {
				if p != nil {
					close(p.pages)
				}
			}
		case p := <-l.finished:
			l.finish(p)
		case <-tick.C:
			_ = l.keepLease(ctx) // the next look tries again, and reports it
		}
	}
	for _, p := range r.passes {
		if p != nil {
			p.straggles = true
		}
	}
	return started, err
}

// deal gives a page to the pass of its topic, and reports whether there is one.
func (l *loop) deal(ctx context.Context, r *round, next *page) bool {
	l.sawRows = time.Now()
	p, decided := r.passes[next.topic]
	if !decided {
		if o, due := r.orderFor(next.topic); due && len(l.passes) < maxPasses {
			p = l.start(ctx, o, r.buckets)
		}
		r.passes[next.topic] = p
	}
	if p == nil {
		return false
	}
	p.charge(next)
	p.pages <- next
	return true
}

// orderFor goes by what was known before the rows were read. A pass that has
// ended since may have sent some of them.
func (r *round) orderFor(topic string) (_ order, due bool) {
	if o, known := r.orders[topic]; known {
		return o, o.limit > 0
	}
	return order{topic: topic, limit: roundRows}, true
}

func (l *loop) awaits(r *round) bool {
	// The next round would have to read past the rows of a topic that is left behind.
	now, limit := time.Now(), max(patience, l.rest)
	for topic, p := range l.passes {
		if r.passes[topic] == p && p.lane.failingSince.IsZero() && p.lane.unansweredFor(now) < limit {
			return true
		}
	}
	return false
}
