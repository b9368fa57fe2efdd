package main

import (
	"fmt"
	"io"
	"strconv"
)

const shownDifferences = 10

// report is what happened in a run, and what the audit found.
type report struct {
	audit
	tally
	sent     int
	resent   int64
	earlier  int // orders of earlier runs
	rejected int // lines

	embedded bool // else the brokers' side is out of our sight
	served   bool
}

// tally counts the faults that have happened in this run, and the duplicates that each layer has stopped.
type tally struct {
	Kills         int64 `json:"kills"`
	Dropped       int64 `json:"dropped"`
	Crashes       int64 `json:"crashes"`
	MailerCrashes int64 `json:"mailerCrashes"`

	AtAPI      int64 `json:"atAPI"`
	AtBroker   int64 `json:"atBroker"`
	AtDatabase int64 `json:"atDatabase"`
	AtMailer   int64 `json:"atMailer"`
}

func (s *shop) tally() tally {
	t := tally{
		Kills: s.faults.kills.Load(), Crashes: s.faults.consumers.count.Load(), MailerCrashes: s.faults.mailers.count.Load(),
		AtAPI: s.db.keys.Stats().Duplicates, AtDatabase: s.db.store.Stats().Duplicates, AtMailer: s.mailer.stats().Duplicates,
	}
	if s.embedded != nil {
		stats := s.embedded.Stats()
		t.Dropped, t.AtBroker = stats.DroppedAcks, stats.DuplicateRecords
	}
	return t
}

// print writes the report and returns the exit status.
func (r report) print(w io.Writer) (status int) {
	line := func(label string, n int64, meaning string) {
		fmt.Fprintf(w, "  %-26s%9s  %s\n", label, grouped(n), meaning)
	}
	fmt.Fprintln(w, "\nOrders")
	line("sent", int64(r.sent), "different orders")
	line("resent", r.resent, "again, as by a client that is unsure")
	if r.earlier > 0 {
		line("from earlier runs", int64(r.earlier), "accepted then, and audited too")
	}
	if r.rejected > 0 {
		line("lines rejected", int64(r.rejected), "listed above")
	}
	fmt.Fprintln(w, "Faults survived")
	if r.embedded {
		line("leaders killed", r.Kills, "another broker took over; the dead one was restarted")
		line("acknowledgements dropped", r.Dropped, "messages were stored, but the producer was not told")
	}
	line("consumers crashed", r.Crashes, "after writing to the database, before committing")
	line("mailers crashed", r.MailerCrashes, "after sending a confirmation, before committing")
	fmt.Fprintln(w, "Duplicates stopped")
	if r.served {
		line("at the API", r.AtAPI, "repeated requests, known by Idempotency-Key")
	}
	if r.embedded {
		line("at the broker", r.AtBroker, "the producer's retries, known by sequence number")
	}
	line("at the database", r.AtDatabase, "resends and redeliveries, known by order id")
	line("at the mailer", r.AtMailer, "confirmations that came again, known by their outbox id")

	fmt.Fprintf(w, "%-17s%20s%20s\n", "Audit", "expected", "found")
	want, got := r.want.summary(), r.got.summary()
	for i := range want {
		fmt.Fprintf(w, "  %-15s%20s%20s\n", want[i].label, grouped(want[i].value), grouped(got[i].value))
	}
	fmt.Fprintf(w, "\n%s lost, %s doubled. ", grouped(r.lost), grouped(r.doubled))
	return r.printVerdict(w)
}

func (r report) printVerdict(w io.Writer) (status int) {
	switch {
	case len(r.differences) > 0:
		fmt.Fprintf(w, "FAILED: rows that differ from the input: %s.\n", grouped(len(r.differences)))
		for _, difference := range r.differences[:min(len(r.differences), shownDifferences)] {
			fmt.Fprintln(w, " ", difference)
		}
		return exitFailed
	case r.rejected > 0:
		fmt.Fprintf(w, "The good orders were applied exactly once, but lines were rejected: %s.\n", grouped(r.rejected))
		return exitFailed
	case r.served && len(r.want.orders) == 0:
		fmt.Fprintln(w, "No order was placed.")
	case !r.served && r.sent == 0:
		fmt.Fprintln(w, "The input has no orders.")
	default:
		fmt.Fprintln(w, "Every order was applied exactly once.")
	}
	return exitOK
}

type figure struct {
	label string
	value int64
}

func (f figures) summary() []figure {
	var orders, totals int64
	for _, rows := range f.orders {
		for _, total := range rows {
			orders++
			totals += total
		}
	}
	return []figure{
		{"orders", orders},
		{"customers", int64(len(f.balances))},
		{"stock codes", int64(len(f.sold))},
		{"totals, cents", totals},
		{"balances, cents", sum(f.balances)},
		{"units sold", sum(f.sold)},
		{"confirmations", sum(f.confirmed)},
	}
}

func sum(counters map[string]int64) (total int64) {
	for _, n := range counters {
		total += n
	}
	return total
}

// grouped writes n with commas between thousands.
func grouped[N int | int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
