package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

// book is every order that the shop has accepted, in this run or an earlier
// one. It is what the audit holds the tables against. It is kept in the
// database, beside them, and written before anything is sent.
type book struct {
	saved int // orders[:saved] are from earlier runs

	mu     sync.Mutex // needed once the shop is open
	orders []entry    // only ever appended to
	byID   map[string]int
}

func (b *book) add(e entry) {
	b.byID[e.ID] = len(b.orders)
	b.orders = append(b.orders, e)
}

func (b *book) all() []entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.orders
}

func (b *book) find(id string) (e entry, known bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i, known := b.byID[id]
	if known {
		e = b.orders[i]
	}
	return e, known
}

var bookTable = sqldedup.Table{Name: "shop_book", Columns: []string{"position", "body"}}

func (d *database) loadBook(ctx context.Context) (*book, error) {
	b := &book{byID: map[string]int{}}
	err := b.catchUp(ctx, d.pool)
	b.saved = len(b.orders)
	return b, err
}

// catchUp reads the orders that the table has gained. It is how the book learns of
// those that came over HTTP, so it is right even after a commit with an unknown outcome.
func (b *book) catchUp(ctx context.Context, q querier) error {
	return scan(ctx, q, "SELECT position, body FROM shop_book WHERE position >= ? ORDER BY position", func(position int, body []byte) error {
		o, err := parseOrder(body)
		b.mu.Lock()
		defer b.mu.Unlock()
		if err != nil || position > len(b.orders) {
			return errors.Join(fmt.Errorf("table shop_book is damaged at position %d", len(b.orders)), err)
		}
		if position == len(b.orders) { // else another caller was quicker
			b.add(entry{Order: o, body: body})
		}
		return nil
	}, []int{len(b.all())})
}

var (
	errIDTaken = errors.New("with other content; that order stands")
	errFull    = errors.New("use another database")
)

// judge reports whether the book has e already, and refuses it if it reuses an id with
// other content. The store would refuse that too, but it could not tell the sender,
// and of two customers on two partitions the later might reach it first.
func (b *book) judge(e entry) (known bool, err error) {
	first, known := b.find(e.ID)
	switch {
	case known && !bytes.Equal(first.body, e.body):
		where := "before"
		if e.line > 0 && first.line > 0 {
			where = fmt.Sprint("on line ", first.line)
		} else if e.line > 0 {
			where = "in an earlier run"
		}
		return true, fmt.Errorf("id %q was used %s %w", e.ID, where, errIDTaken)
	case !known && len(b.all()) >= maxOrders:
		return false, fmt.Errorf("the database has its limit of %s orders; %w", grouped(maxOrders), errFull)
	}
	return known, nil
}

// enter is judge, and writes a new order in tx. Transactions that call it must take turns.
func (b *book) enter(ctx context.Context, tx *sqldedup.Tx, e entry) (known bool, err error) {
	if err := b.catchUp(ctx, tx); err != nil {
		return false, err
	}
	position := len(b.all())
	if known, err = b.judge(e); err == nil && !known {
		tx.Insert(bookTable, position, e.body)
	}
	return known, err
}

// admit enters the new orders of in, and rejects those that judge refuses.
func (b *book) admit(in input) (admitted input) {
	admitted.rejected = slices.Clone(in.rejected)
	for _, e := range in.orders {
		known, err := b.judge(e)
		if err != nil {
			admitted.reject(e.line, err)
			continue
		}
		if !known {
			b.add(e)
		}
		admitted.orders = append(admitted.orders, e)
	}
	slices.SortFunc(admitted.rejected, func(a, b rejection) int { return a.line - b.line })
	return admitted
}

// saveBook stores all of the new orders or none.
func (d *database) saveBook(ctx context.Context, b *book) error {
	if b.saved == len(b.orders) {
		return nil
	}
	_, err := d.store.Do(ctx, dedup.Request{Scope: bookTable.Name, ID: rand.Text()}, func(_ context.Context, tx *sqldedup.Tx) ([]byte, error) {
		for i := b.saved; i < len(b.orders); i++ {
			tx.Insert(bookTable, i, b.orders[i].body)
		}
		return nil, nil
	})
	return err
}
