package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// figures are the contents of the tables, real or expected.
type figures struct {
	orders    map[string][]int64 // the total in each row with that id
	balances  map[string]int64
	sold      map[string]int64
	confirmed map[string]int64 // by order
}

func newFigures() figures {
	return figures{orders: map[string][]int64{}, balances: map[string]int64{}, sold: map[string]int64{}, confirmed: map[string]int64{}}
}

// expect works out the tables for these orders. It shares no code with package sales,
// so that a mistake there would show.
func expect(orders []entry) figures {
	f := newFigures()
	for _, e := range orders {
		f.add(e)
	}
	return f
}

func (f figures) add(e entry) {
	var total int64
	for _, it := range e.Lines {
		total += it.Quantity * it.UnitCents
		f.sold[it.SKU] += it.Quantity
	}
	f.orders[e.ID], f.confirmed[e.ID] = []int64{total}, 1
	f.balances[e.Customer] += total
}

func (f figures) keepOrder(id string, total int64)   { f.orders[id] = append(f.orders[id], total) }
func (f figures) keepBalance(id string, cents int64) { f.balances[id] += cents }
func (f figures) keepSold(sku string, units int64)   { f.sold[sku] += units }

func (d *database) readFigures(ctx context.Context) (figures, error) {
	f := newFigures()
	for rows, keep := range map[source]func(string, int64){orderRows: f.keepOrder, customerRows: f.keepBalance, stockRows: f.keepSold} {
		if err := rows.readAll(ctx, d.pool, keep); err != nil {
			return f, err
		}
	}
	return f, nil
}

// audit compares the tables with what they should hold, row by row.
type audit struct {
	want, got     figures
	lost, doubled int
	differences   []string // all of them; none means that the tables are right
}

func compare(want, got figures) audit {
	a := audit{want: want, got: got}
	for _, id := range names(want.orders, got.orders) {
		switch due, rows := want.orders[id], got.orders[id]; {
		case len(due) == 0:
			a.note("order %q is in the database but was never accepted", id)
		case len(rows) == 0:
			a.lost++
			a.note("order %q is missing", id)
		case len(rows) > 1:
			a.doubled++
			a.note("order %q was applied %d times", id, len(rows))
		case rows[0] != due[0]:
			a.note("order %q has a total of %s, not %s", id, grouped(rows[0]), grouped(due[0]))
		}
	}
	a.compareCounters("customer", want.balances, got.balances)
	a.compareCounters("sku", want.sold, got.sold)
	for _, id := range names(want.confirmed, got.confirmed) {
		if got.confirmed[id] != want.confirmed[id] {
			a.note("order %q was confirmed %d times", id, got.confirmed[id])
		}
	}
	return a
}

func (a *audit) compareCounters(kind string, want, got map[string]int64) {
	for _, name := range names(want, got) {
		due, expected := want[name]
		found, exists := got[name]
		switch {
		case !expected:
			a.note("%s %q is in the database but in no order", kind, name)
		case !exists:
			a.note("%s %q is missing", kind, name)
		case found != due:
			a.note("%s %q stands at %s, not %s", kind, name, grouped(found), grouped(due))
		}
	}
}

func (a *audit) note(format string, args ...any) {
	a.differences = append(a.differences, fmt.Sprintf(format, args...))
}

// names returns the keys of both maps, sorted.
func names[V any](a, b map[string]V) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}
