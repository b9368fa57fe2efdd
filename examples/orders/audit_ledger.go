package main

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	readEvery = 150 * time.Millisecond
	// restFactor keeps a long backlog from taking the database's time: the ledger rests this much longer than it read.
	restFactor = 3
	// sweepSize is how many old orders each reading checks again, in turn.
	sweepSize = 16
)

// ledger is the audit of an open shop. A reading covers only the orders that are on their way or
// were just delivered again, a few old ones, and their customers and skus. So its cost follows the
// traffic, and neither the size of the tables nor the number of viewers.
type ledger struct {
	db     *database
	mailer mailer
	book   *book
	latest atomic.Pointer[books]
	// readingSince is nil between readings.
	readingSince atomic.Pointer[time.Time]
	// drained is how many of the book's first orders are no longer on their way. They are due, whether or not a handler has seen them.
	drained atomic.Int64

	mu        sync.Mutex
	delivered map[string]stage // how far the handlers have taken each order since the last reading

	// The rest belongs to run.
	entered, swept int             // positions in the book
	oldest         int             // the position of the first order whose confirmation is not due yet
	watched        map[string]bool // ids for the next reading
	// due is what the tables must hold, given the orders that have reached them. found is each row as it was last read.
	due, found figures
	sums       books
}

func newLedger(db *database, mailer mailer, book *book) *ledger {
	return &ledger{db: db, mailer: mailer, book: book, delivered: map[string]stage{}, watched: map[string]bool{}, due: newFigures(), found: newFigures()}
}

// handled has the next reading demand of the tables that this order has reached that stage, once.
func (l *ledger) handled(id string, reached stage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delivered[id] != confirmed {
		l.delivered[id] = reached
	}
}

// run reads until ctx ends, through any outage.
func (l *ledger) run(ctx context.Context) error {
	for {
		began := time.Now()
		l.readingSince.Store(&began)
		if err := l.update(ctx); err != nil {
			l.sums.Failure = err.Error()
		}
		l.latest.Store(new(l.sums))
		l.readingSince.Store(nil)
		if !pause(ctx, min(max(readEvery, restFactor*time.Since(began)), answerTimeout)) {
			return nil
		}
	}
}

func (l *ledger) update(ctx context.Context) error {
	l.mu.Lock()
	delivered := l.delivered
	l.delivered = map[string]stage{}
	l.mu.Unlock()
	if drained := int(l.drained.Load()); drained > l.oldest {
		for _, e := range l.book.all()[l.oldest:drained] {
			delivered[e.ID] = confirmed
		}
	}
	orders, got, err := l.read(ctx, delivered)
	if err != nil {
		for id, reached := range delivered {
			l.handled(id, reached)
		}
		return err
	}
	result := compare(l.demand(orders, delivered, got), got)
	l.keep(orders, got)
	l.release(orders, result)
	l.swept += sweepSize
	l.noteProgress()
	l.sums.conclude(result, l.book.all()[:l.entered], l.found)
	return nil
}

// release stops watching the orders that are confirmed and right. What is wrong stays under watch,
// so that each reading names all of it; for a wrong customer or sku, one of its orders is enough.
func (l *ledger) release(orders []entry, a audit) {
	customers, skus := map[string]bool{}, map[string]bool{}
	for _, e := range orders {
		stays := a.got.confirmed[e.ID] != 1 || !slices.Equal(a.want.orders[e.ID], a.got.orders[e.ID])
		witness := func(want, got map[string]int64, witnessed map[string]bool, name string) {
			due, expected := want[name]
			if found, exists := got[name]; (found != due || exists != expected) && !witnessed[name] {
				stays, witnessed[name] = true, true
			}
		}
		witness(a.want.balances, a.got.balances, customers, e.Customer)
		for _, it := range e.Lines {
			witness(a.want.sold, a.got.sold, skus, it.SKU)
		}
		if !stays {
			delete(l.watched, e.ID)
		}
	}
}

// noteProgress follows the oldest order on its way, so that later ones which pass it do not hide that it is stuck.
func (l *ledger) noteProgress() {
	all, before := l.book.all(), l.oldest
	for l.oldest < l.entered && l.due.confirmed[all[l.oldest].ID] > 0 {
		l.oldest++
	}
	if l.oldest == l.entered {
		l.sums.stuckSince = time.Time{}
	} else if l.oldest > before || l.sums.stuckSince.IsZero() {
		l.sums.stuckSince = time.Now()
	}
}

// read returns the watched orders and their rows, from one snapshot. It starts with the
// book, so that the snapshot holds the effect of no order that the ledger does not know.
func (l *ledger) read(ctx context.Context, delivered map[string]stage) (orders []entry, got figures, err error) {
	tx, err := l.db.pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, got, err
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing
	if err := l.book.catchUp(ctx, tx); err != nil {
		return nil, got, err
	}
	orders = l.watch(delivered)
	got, names := newFigures(), expect(orders)
	if err := orderRows.lookUp(ctx, tx, slices.Collect(maps.Keys(names.orders)), got.keepOrder); err != nil {
		return nil, got, err
	}
	if err := customerRows.lookUp(ctx, tx, slices.Collect(maps.Keys(names.balances)), got.keepBalance); err != nil {
		return nil, got, err
	}
	if err := stockRows.lookUp(ctx, tx, slices.Collect(maps.Keys(names.sold)), got.keepSold); err != nil {
		return nil, got, err
	}
	// Confirmations are outside the snapshot, and must not be ahead of it.
	var charged []string
	for _, e := range orders {
		if got.orders[e.ID] != nil || l.due.orders[e.ID] != nil || delivered[e.ID] != "" {
			charged = append(charged, e.ID)
		}
	}
	got.confirmed, err = l.mailer.count(ctx, charged)
	return orders, got, err
}

// watch adds the new, the delivered and the next old orders to the watched ones, and returns them all.
func (l *ledger) watch(delivered map[string]stage) (orders []entry) {
	all := l.book.all()
	for _, e := range all[l.entered:] {
		l.watched[e.ID] = true
		l.sums.Accepted.add(e)
	}
	if l.entered = len(all); l.swept >= len(all) {
		l.swept = 0
	}
	for _, e := range all[l.swept:min(l.swept+sweepSize, len(all))] {
		l.watched[e.ID] = true
	}
	for id := range delivered {
		l.watched[id] = true
	}
	for id := range l.watched {
		if e, known := l.book.find(id); known {
			orders = append(orders, e)
		} else {
			delete(l.watched, id) // a stranger's message, which the last audit will name
		}
	}
	return orders
}

// demand returns what got should be. An order or a confirmation is due once a handler has finished it, or it has a row.
func (l *ledger) demand(orders []entry, delivered map[string]stage, got figures) figures {
	for _, e := range orders {
		if l.due.orders[e.ID] == nil && (delivered[e.ID] != "" || got.orders[e.ID] != nil) {
			l.due.add(e)
			l.sums.Due.add(e)
			l.sums.Due.Confirmations-- // which is due later
			delete(l.due.confirmed, e.ID)
		}
		if l.due.confirmed[e.ID] == 0 && (delivered[e.ID] == confirmed || got.confirmed[e.ID] > 0) {
			l.due.confirmed[e.ID] = 1
			l.sums.Due.Confirmations++
		}
	}
	want := newFigures()
	for _, e := range orders {
		copyRow(want.orders, l.due.orders, e.ID)
		copyRow(want.confirmed, l.due.confirmed, e.ID)
		copyRow(want.balances, l.due.balances, e.Customer)
		for _, it := range e.Lines {
			copyRow(want.sold, l.due.sold, it.SKU)
		}
	}
	return want
}

func copyRow[V int64 | []int64](to, from map[string]V, name string) {
	if value, ok := from[name]; ok {
		to[name] = value
	}
}

// keep replaces what was found before, and moves the sums by the difference.
func (l *ledger) keep(orders []entry, got figures) {
	sums := &l.sums.Found
	replace := func(total *int64, found, got map[string]int64, name string) {
		*total += got[name] - found[name]
		found[name] = got[name]
	}
	for _, e := range orders {
		sums.Orders += int64(len(got.orders[e.ID]) - len(l.found.orders[e.ID]))
		l.found.orders[e.ID] = got.orders[e.ID]
		replace(&sums.Confirmations, l.found.confirmed, got.confirmed, e.ID)
		replace(&sums.Cents, l.found.balances, got.balances, e.Customer)
		for _, it := range e.Lines {
			replace(&sums.Units, l.found.sold, got.sold, it.SKU)
		}
	}
}
