package history

import (
	"cmp"
	"fmt"
	"unique"
)

// ledger is what a store must hold.
type ledger struct {
	debts  []*debt
	byName map[string]*debt
	// latest is, for each key, the paid debt that is furthest on in its log.
	latest map[logKey]*debt
}

// debt is an order that must have one effect.
type debt struct {
	name  string
	log   *log
	first *entry
	paid  step
}

type logKey struct {
	log *log
	key unique.Handle[string]
}

func (c *checker) openLedgers() {
	for _, want := range c.expectations {
		if want.kind == ExpectReads {
			continue
		}
		book := obtain(c.ledgers, want.group)
		if book.byName == nil {
			book.byName, book.latest = map[string]*debt{}, map[logKey]*debt{}
		}
		for _, l := range c.logsOf(want.topic) {
			for i, e := range l.entries {
				name := e.send.order
				if want.kind == ExpectValues {
					name = e.send.value
				}
				if book.byName[name] == nil {
					book.byName[name] = &debt{name: name, log: l, first: &l.entries[i]}
					book.debts = append(book.debts, book.byName[name])
				}
			}
		}
	}
}

func (c *checker) judgeEffect(at step, e Event) {
	book := c.ledgers[e.Group]
	if book == nil {
		c.add(Malformed, fmt.Sprintf("nothing is expected of ledger %q", e.Group), at)
		return
	}
	name := cmp.Or(e.Order, e.Value)
	d := book.byName[name]
	switch {
	case d == nil:
		c.add(StrayEffect, fmt.Sprintf("%q has an effect in %q, but is not in the final log", name, e.Group), at)
		return
	case d.paid != 0:
		c.add(RepeatedEffect, fmt.Sprintf("%q has more than one effect in %q", name, e.Group), d.first.at, d.paid, at)
		return
	}
	d.paid = at
	key := logKey{d.log, d.first.send.key}
	if later := book.latest[key]; later != nil && later.first.offset > d.first.offset {
		c.add(ReorderedEffect, fmt.Sprintf("%q precedes %q in the log, with key %q, but follows it in %q", name, later.name, key.key.Value(), e.Group),
			d.first.at, later.first.at, later.paid, at)
		return
	}
	book.latest[key] = d
}

func (c *checker) checkLedgers() {
	for _, want := range c.expectations {
		book := c.ledgers[want.group]
		if want.kind == ExpectReads || book == nil {
			continue
		}
		delete(c.ledgers, want.group) // it may be expected to cover several topics
		for _, d := range book.debts {
			if d.paid == 0 {
				c.add(LostEffect, fmt.Sprintf("%q is at %v, but has no effect in %q", d.name, place{d.log.partition, d.first.offset}, want.group), d.first.send.story(d.first.at)...)
			}
		}
	}
}
