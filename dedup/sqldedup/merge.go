package sqldedup

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// group is writes to one target that are sent together.
type group struct {
	target *target
	writes []write
	// place is its index among the groups of the flush.
	place int
}

// merge sorts writes into groups, in the order in which to send them. A write
// joins the earlier ones of its target unless something in between could tell, or
// inOrder is set and there is anything in between. reordered is true if a write
// overtook another. The targets must have their traits.
func merge(targets []*target, writes []write, inOrder bool) (groups []*group, reordered bool) {
	links := findLinks(targets)
	for _, w := range writes {
		for _, l := range links {
			l.beforePlacing(w)
		}
		to := w.target
		if to.open == nil {
			for _, other := range targets {
				if inOrder || !commute(to, other) {
					other.open = nil
				}
			}
			if to.grouped == nil {
				to.grouped = make([]write, to.count)
			}
			to.open = &group{target: to, writes: to.grouped[:0], place: len(groups)}
			groups = append(groups, to.open)
		}
		to.open.writes, to.grouped = append(to.open.writes, w), to.grouped[1:]
		reordered = reordered || to.open != groups[len(groups)-1]
		for _, l := range links {
			l.afterPlacing(w)
		}
	}
	return groups, reordered
}

// commute reports whether writes to a and b may change places, as far as no link objects.
func commute(a, b *target) bool {
	switch {
	case a.traits.triggers || b.traits.triggers:
		return false
	case !strings.EqualFold(a.table, b.table):
		return true
	}
	return a.traits.sumLimit > 0 && b.traits.sumLimit > 0 && slices.Equal(a.columns, b.columns)
}

// sum adds up the amounts for each key, and sorts the keys so that transactions
// lock shared rows in one order. A sum ends where the sign changes, so the counter
// still passes through its highest and lowest values and overflows if it would
// have. It also ends before it would pass t.sumLimit. It overwrites writes.
func sum(writes []write, t traits) []write {
	type total struct {
		order string
		index int
	}
	var (
		sums   = writes[:0]
		totals []total
		latest = make(map[string]int)
		order  []byte
	)
	for _, w := range writes {
		order = appendOrder(order[:0], w.values, t.looseKey)
		i, seen := latest[string(order)]
		if seen && fits(sums[i].amount, w.amount, t.sumLimit) && slices.EqualFunc(sums[i].values, w.values, sameValue) {
			sums[i].amount += w.amount
			continue
		}
		next := total{string(order), len(sums)}
		latest[next.order] = next.index
		sums, totals = append(sums, w), append(totals, next)
	}
	slices.SortFunc(totals, func(a, b total) int { return cmp.Or(strings.Compare(a.order, b.order), a.index-b.index) })
	sorted := make([]write, len(sums))
	for i, total := range totals {
		sorted[i] = sums[total.index]
	}
	return sorted
}

func fits(a, b, limit int64) bool {
	return a >= 0 && b >= 0 && a <= limit-b || a <= 0 && b <= 0 && a >= -limit-b
}

// appendOrder appends what key is sorted by. If the database may take keys that
// differ in case for one row, they sort alike, and so keep their order.
func appendOrder(order []byte, key []any, loose bool) []byte {
	for _, value := range key {
		start := len(order)
		switch v := value.(type) {
		case int64:
			order = binary.BigEndian.AppendUint64(order, uint64(v)^1<<63)
			continue
		case string:
			order = append(order, v...)
		case []byte:
			order = append(order, v...)
		default:
			order = fmt.Append(order, v)
		}
		if loose {
			order = append(order[:start], bytes.ToUpper(bytes.TrimRight(order[start:], " "))...)
		}
		order = append(order, 0)
	}
	return order
}

func sameValue(a, b any) bool {
	if x, ok := a.([]byte); ok {
		y, ok := b.([]byte)
		return ok && bytes.Equal(x, y)
	}
	return a == b
}
