package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

// book is every order that the shop has accepted, in this run or an earlier
// one. It is what the audit holds the tables against. It is kept in the
// database, beside them, and written before anything is sent.
type book struct {
	orders []entry
	byID   map[string]int
	saved  int // orders[:saved] are from earlier runs
}

func (b *book) add(e entry) {
	b.byID[e.ID] = len(b.orders)
	b.orders = append(b.orders, e)
}

func (d *database) loadBook(ctx context.Context) (*book, error) {
	b := &book{byID: map[string]int{}}
	err := scan(ctx, d.own, "SELECT position, body FROM shop_book ORDER BY position", func(position int64, body []byte) error {
		o, err := parseOrder(body)
		if err != nil || position != int64(len(b.orders)) {
			return errors.Join(fmt.Errorf("table shop_book is damaged at position %d", len(b.orders)), err)
		}
		b.add(entry{Order: o, body: body})
		return nil
	})
	b.saved = len(b.orders)
	return b, err
}

// admit enters the new orders of in, and rejects those that reuse an id with
// other content. The store would refuse them too, but it could not name their
// line, and of two customers on two partitions the later might reach it first.
func (b *book) admit(in input) (admitted input) {
	admitted.rejected = slices.Clone(in.rejected)
	for _, e := range in.orders {
		i, known := b.byID[e.ID]
		switch {
		case known && !bytes.Equal(b.orders[i].body, e.body):
			where := "in an earlier run"
			if line := b.orders[i].line; line > 0 {
				where = fmt.Sprint("on line ", line)
			}
			admitted.reject(e.line, fmt.Errorf("id %q was used %s with other content; that order stands", e.ID, where))
			continue
		case !known && len(b.orders) == maxOrders:
			admitted.reject(e.line, fmt.Errorf("the database has its limit of %s orders", grouped(maxOrders)))
			continue
		case !known:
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
	table := sqldedup.Table{Name: "shop_book", Columns: []string{"position", "body"}}
	_, err := d.store.Do(ctx, dedup.Request{Scope: table.Name, ID: rand.Text()}, func(_ context.Context, tx *sqldedup.Tx) ([]byte, error) {
		for i := b.saved; i < len(b.orders); i++ {
			tx.Insert(table, i, b.orders[i].body)
		}
		return nil, nil
	})
	return err
}

// unfinished returns the orders that an earlier run accepted but did not get
// to apply, unless this run's input has them as well.
func (b *book) unfinished(applied figures, in input) (left []entry) {
	coming := map[string]bool{}
	for _, e := range in.orders {
		coming[e.ID] = true
	}
	for _, e := range b.orders[:b.saved] {
		if len(applied.orders[e.ID]) == 0 && !coming[e.ID] {
			left = append(left, e)
		}
	}
	return left
}
