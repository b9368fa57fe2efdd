package outbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/retry"
)

// A statement that deletes or moves rows has at most changeRows, and takes no more after changeBytes.
const (
	changeRows  = pageRows
	changeBytes = 8 << 20
)

// remover deletes the rows that a relay has sent. Those of all topics share
// statements, so that they make ranges and share a commit.
type remover struct {
	box *Outbox
	// shelved is true while rows that are being sent may be on the shelf.
	shelved atomic.Bool

	mu      sync.Mutex
	waiting []receipt
	workers int
}

// receipt is rows that the brokers have stored.
type receipt struct {
	stamps []stamp
	bytes  int
	// rivalled is true if another relay may have deleted or moved them.
	rivalled bool
	// done is called when they are deleted, or the relay has stopped trying.
	done func()
}

// add does not wait. The deleting ends with lasting.
func (r *remover) add(lasting context.Context, sent receipt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, sent)
	if r.workers < r.box.db.deleters {
		r.workers++
		go r.work(lasting)
	}
}

func (r *remover) work(lasting context.Context) {
	for {
		taken, stamps := r.take()
		if len(taken) == 0 {
			return
		}
		// A range whose rows are not there would wait for the row after it.
		ranges := maxRanges
		if r.shelved.Load() || slices.ContainsFunc(taken, func(sent receipt) bool { return sent.rivalled }) {
			ranges = 0
		}
		r.remove(lasting, r.box.db.queue, stamps, ranges)
		// That has waited for any move of these rows, and none can follow.
		if r.shelved.Load() {
			r.remove(lasting, r.box.db.shelf, stamps, 0)
		}
		for _, sent := range taken {
			sent.done()
		}
	}
}

// take returns enough for one statement, or nothing to a worker that is to end.
func (r *remover) take() (taken []receipt, stamps []stamp) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for bytes := 0; len(r.waiting) > 0 && len(stamps)+len(r.waiting[0].stamps) <= changeRows && bytes < changeBytes; r.waiting = r.waiting[1:] {
		sent := r.waiting[0]
		taken, stamps, bytes = append(taken, sent), append(stamps, sent.stamps...), bytes+sent.bytes
	}
	if len(taken) == 0 {
		r.workers--
		r.waiting = nil
	}
	return taken, stamps
}

// remove outlasts an outage of the database, as the next round would send the rows again.
func (r *remover) remove(lasting context.Context, from table, stamps []stamp, ranges int) {
	var warned time.Time
	for pause := retry.New(firstRetry, time.Second); lasting.Err() == nil; _ = pause.Wait(lasting) {
		ctx, cancel := context.WithTimeout(lasting, statementTimeout)
		_, err := r.box.db.exec(ctx, from.deleteBySeq+" WHERE "+exactly(stamps, ranges))
		cancel()
		if err == nil {
			return
		}
		ranges = 0 // the rows are gone if only the answer was lost
		r.box.warn(&warned, "outbox relay cannot delete the rows that it has sent", "error", err)
	}
}
