package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/console"
)

const (
	shownOrders = 9
	// slowAfter is how long an order or a reading may stand still before the page says why.
	slowAfter = 10 * time.Second
)

// pageState is all that the page shows. Names in it are escaped as the console's are.
type pageState struct {
	Embedded bool                  `json:"embedded"`
	Database string                `json:"database"`
	Mailer   string                `json:"mailer"`
	Closing  bool                  `json:"closing"`
	Buttons  map[fault]buttonState `json:"buttons"`
	Tally    tally                 `json:"tally"`
	Books    *books                `json:"books"`   // nil before the first reading
	Warning  string                `json:"warning"` // the latest, if orders stand still
}

// books is the ledger's last word.
type books struct {
	// Accepted is from the book. Due is the part of it that has reached the tables, and Found is what they hold.
	Accepted totals `json:"accepted"`
	Due      totals `json:"due"`
	Found    totals `json:"found"`

	Lost        int          `json:"lost"`
	Doubled     int          `json:"doubled"`
	Differences []string     `json:"differences"`
	Latest      []shownOrder `json:"latest"`
	// Failure, if set, is why the rest is from an earlier reading.
	Failure string `json:"failure"`

	stuckSince time.Time // since when the same order has been the oldest on its way; zero if none is
}

// stuckFor reports whether an order has stood still for that long. b may be nil.
func (b *books) stuckFor(d time.Duration) bool {
	return b != nil && !b.stuckSince.IsZero() && time.Since(b.stuckSince) > d
}

// totals are sent as strings, because the limits allow sums that JavaScript's numbers would round.
type totals struct {
	Orders        int64 `json:"orders,string"`
	Cents         int64 `json:"cents,string"`
	Units         int64 `json:"units,string"`
	Confirmations int64 `json:"confirmations,string"`
}

func (t *totals) add(e entry) {
	t.Orders++
	t.Confirmations++
	for _, it := range e.Lines {
		t.Cents += it.Quantity * it.UnitCents
		t.Units += it.Quantity
	}
}

type shownOrder struct {
	receipt
	SKU      string `json:"sku"` // of its first line
	Quantity int64  `json:"quantity"`
	Lines    int    `json:"lines"`
}

func (b *books) conclude(result audit, orders []entry, found figures) {
	b.Lost, b.Doubled, b.Failure = result.lost, result.doubled, ""
	b.Differences = result.differences[:min(len(result.differences), shownDifferences)]
	b.Latest = nil
	for _, e := range slices.Backward(orders[max(0, len(orders)-shownOrders):]) {
		r := receiptFor(e, stageOf(len(found.orders[e.ID]), found.confirmed[e.ID]))
		r.ID, r.Customer = console.Shown(r.ID), console.Shown(r.Customer)
		b.Latest = append(b.Latest, shownOrder{r, console.Shown(e.Lines[0].SKU), e.Lines[0].Quantity, len(e.Lines)})
	}
}

// state asks neither the database nor the brokers.
func (s *site) state() pageState {
	state := pageState{
		Embedded: s.shop.embedded != nil, Database: "SQLite", Mailer: "a table",
		Closing: isClosed(s.desk.closed), Buttons: map[fault]buttonState{}, Tally: s.shop.tally(), Books: s.ledger.latest.Load(),
	}
	if s.shop.mysql != "" {
		state.Database = "MySQL"
	}
	if s.shop.redis != "" {
		state.Mailer = "Redis"
	}
	for _, f := range allFaults {
		state.Buttons[f] = s.buttons.state(f)
	}
	if state.Books.stuckFor(slowAfter) {
		state.Warning = s.shop.warning.text()
	}
	// A database that hangs gives no error for a long time.
	if began := s.ledger.readingSince.Load(); state.Books != nil && began != nil && time.Since(*began) > slowAfter {
		state.Books = new(*state.Books)
		state.Books.Failure = fmt.Sprint("The database has not answered for ", time.Since(*began).Round(time.Second), ".")
	}
	return state
}
