package main

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
)

func (s *site) exec(t *testing.T, statement string) {
	t.Helper()
	if _, err := s.shop.db.pool.ExecContext(t.Context(), statement); err != nil {
		t.Fatal(err)
	}
}

// advance takes orders to the next stage, as the consumer or the mailer would.
func (s *site) advance(t *testing.T, to stage, orders []entry) {
	t.Helper()
	handler := s.shop.db.exactlyOnce()
	var run []*consumer.Message
	for _, e := range orders {
		m := e.message(s.shop.db.topic)
		if to == confirmed {
			handler, m = s.shop.mailer.handler, kafka.Message{Topic: s.shop.db.confirmationTopic(), Value: []byte(e.ID)}
		}
		run = append(run, consumer.NewMessage(m, e.ID, 1))
	}
	if err := errors.Join(handler.Handle(t.Context(), run)...); err != nil {
		t.Fatal(err)
	}
}

// readBooks makes that many readings.
func (s *site) readBooks(t *testing.T, readings int) books {
	t.Helper()
	for range readings {
		if err := s.ledger.update(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return s.ledger.sums
}

// settled returns a site with n orders of 100 cents each, confirmed and read back.
func settled(t *testing.T, n int) *site {
	t.Helper()
	s := backOffice(t)
	var lines []string
	for i := range n {
		lines = append(lines, orderLine(strconv.Itoa(i), "c"+strconv.Itoa(i), 1))
	}
	in := s.book.admit(mustRead(t, strings.Join(lines, "\n")))
	if err := s.shop.db.saveBook(t.Context(), s.book); err != nil {
		t.Fatal(err)
	}
	s.advance(t, applied, in.orders)
	s.advance(t, confirmed, in.orders)
	if b, all := s.readBooks(t, 1), int64(n); b.Found != (totals{all, 100 * all, all, all}) || b.Due != b.Found || b.Accepted != b.Found || b.Differences != nil {
		t.Fatalf("%+v", b)
	}
	return s
}

func TestAnOrderIsFollowedThroughItsStages(t *testing.T) {
	t.Parallel()
	s := backOffice(t)
	s.post(t, "k", orderLine("1", "c1", 2)).Expect(t, http.StatusCreated, "accepted")
	for _, step := range []struct {
		stage stage
		found totals
	}{{accepted, totals{}}, {applied, totals{1, 200, 2, 0}}, {confirmed, totals{1, 200, 2, 1}}} {
		if step.stage != accepted {
			s.advance(t, step.stage, s.book.all())
		}
		s.ask(t.Context(), http.MethodGet, "/orders/1", "").Expect(t, http.StatusOK, `"state":"`+string(step.stage))
		b := s.readBooks(t, 2)
		if b.Accepted != (totals{1, 200, 2, 1}) || b.Due != step.found || b.Found != step.found || b.Differences != nil || b.Latest[0].State != step.stage {
			t.Errorf("%s: %+v", step.stage, b)
		}
	}
}

func TestLedgerFindsEveryKindOfWrongTable(t *testing.T) {
	t.Parallel()
	const laps = 2
	s := settled(t, laps*sweepSize)
	for _, tc := range []struct{ spoil, want, mend string }{
		{"DELETE FROM orders WHERE id = '3'", `order "3" is missing`, "INSERT INTO orders VALUES ('3', 100)"},
		{"INSERT INTO orders VALUES ('30', 1)", `order "30" was applied 2 times`, "DELETE FROM orders WHERE total_cents = 1"},
		{"UPDATE customers SET balance_cents = 0 WHERE id = 'c20'", `customer "c20" stands at 0, not 100`, "UPDATE customers SET balance_cents = 100"},
		{"UPDATE stock SET sold = sold + 1", `sku "s" stands at 33, not 32`, "UPDATE stock SET sold = sold - 1"},
		{"DELETE FROM confirmations WHERE order_id = '9'", `order "9" was confirmed 0 times`, "INSERT INTO confirmations VALUES ('9')"},
	} {
		s.exec(t, tc.spoil)
		b := s.readBooks(t, laps+1)
		if contains(t, strings.Join(b.Differences, "\n"), tc.want); b.Found == b.Due {
			t.Errorf("after %s the sums still agree", tc.spoil)
		}
		s.exec(t, tc.mend)
		if b := s.readBooks(t, 1); b.Differences != nil || b.Found != b.Accepted {
			t.Errorf("after %s: %+v", tc.mend, b)
		}
	}
}

func TestAnOrderThatWasHandledAndLeftNoRowIsLost(t *testing.T) {
	t.Parallel()
	s := backOffice(t)
	s.post(t, "k", orderLine("1", "c1", 2)).Expect(t, http.StatusCreated, "accepted")
	s.ledger.handled("1", applied)
	if b := s.readBooks(t, 2); b.Lost != 1 {
		t.Errorf("%+v", b)
	}
}

func TestOneWrongRowHidesNoOtherAndKeepsReadingsSmall(t *testing.T) {
	t.Parallel()
	const laps = 4
	s := settled(t, laps*sweepSize)
	s.exec(t, "UPDATE stock SET sold = 0")
	s.readBooks(t, 1)
	s.exec(t, "DELETE FROM orders WHERE id IN ('3', '40')")
	s.exec(t, "INSERT INTO orders VALUES ('60', 100)")
	b := s.readBooks(t, laps+1)
	if b.Lost != 2 || b.Doubled != 1 || len(b.Differences) != 4 || b.Found.Confirmations != b.Due.Confirmations || len(s.ledger.watched) > 4 {
		t.Errorf("with %d orders under watch: %+v", len(s.ledger.watched), b)
	}
}

func TestThePageIsToldOfAStuckOrderAndOfAHangingDatabase(t *testing.T) {
	t.Parallel()
	s, longAgo := backOffice(t), time.Now().Add(-2*slowAfter)
	state := func() pageState {
		s.ledger.latest.Store(new(s.readBooks(t, 1)))
		return s.state()
	}
	for _, id := range []string{"stuck", "passing"} {
		s.post(t, id, orderLine(id, id, 1)).Expect(t, http.StatusCreated, "accepted")
	}
	s.readBooks(t, 1)
	s.shop.logger.Warn("disk full")
	s.ledger.sums.stuckSince = longAgo
	for _, position := range []int{1, 0} {
		s.advance(t, applied, s.book.all()[position:][:1])
		s.advance(t, confirmed, s.book.all()[position:][:1])
		if warning := state().Warning; strings.Contains(warning, "disk full") != (position == 1) {
			t.Errorf("after order %d the warning is %q", position, warning)
		}
	}
	s.ledger.readingSince.Store(&longAgo)
	contains(t, state().Books.Failure, "has not answered for")
}

func TestAReadingDoesNotGrowWithTheTables(t *testing.T) {
	t.Parallel()
	s := settled(t, namesPerQuery+1)
	orders, got, err := s.ledger.read(t.Context(), map[string]stage{"400": applied})
	if err != nil || len(orders) != sweepSize+1 || len(got.orders) != len(orders) || len(got.balances) != len(orders) || got.confirmed["400"] != 1 {
		t.Errorf("it read %d orders and %d customers, %v", len(got.orders), len(got.balances), err)
	}
	for _, rows := range []source{orderRows, confirmationRows, customerRows, stockRows} {
		var id, parent, unused int
		var plan string
		err := s.shop.db.pool.QueryRowContext(t.Context(), "EXPLAIN QUERY PLAN SELECT * FROM "+rows.table+" WHERE "+rows.name+" IN ('1', '2')").Scan(&id, &parent, &unused, &plan)
		if err != nil || !strings.HasPrefix(plan, "SEARCH") {
			t.Errorf("%s: %s, %v", rows.table, plan, err)
		}
	}
}
