package checkout_test

import (
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/checkout"
	"github.com/onceward/onceward/producer/outbox"
)

type shop struct {
	*testing.T
	db     *sql.DB
	box    *outbox.Outbox
	server *httptest.Server
}

func (s shop) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func open(t *testing.T) shop {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	s := shop{T: t, db: db}
	s.must(err)
	t.Cleanup(func() { s.must(db.Close()) })
	_, err = db.Exec(checkout.Schema)
	s.must(err)
	store, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "checkout"})
	s.must(err)
	s.box, err = outbox.SQLite(t.Context(), db, outbox.Config{})
	s.must(err)
	s.server = httptest.NewServer(checkout.Handler(store, func(r *http.Request) string { return r.Header.Get("Test-Customer") }))
	t.Cleanup(s.server.Close)
	return s
}

type answer struct {
	status   int
	body     string
	replayed bool
}

func (s shop) post(customer, key, body string) answer {
	request := httptest.NewRequestWithContext(s.Context(), http.MethodPost, s.server.URL+"/orders", strings.NewReader(body))
	request.RequestURI, request.Header = "", http.Header{"Test-Customer": {customer}, "Idempotency-Key": {key}}
	response, err := s.server.Client().Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, string(text), response.Header.Get("Idempotent-Replayed") == "true"}
}

// expectOrders checks that there is one order and one event for each answer.
func (s shop) expectOrders(answers ...answer) {
	s.Helper()
	var orders int
	s.must(s.db.QueryRow("SELECT count(*) FROM orders").Scan(&orders))
	var got, want string
	for pending, err := range s.box.Pending(s.Context()) {
		s.must(err)
		got += string(pending.Message.Value)
	}
	for _, a := range answers {
		want += a.body
	}
	if orders != len(answers) || got != want {
		s.Errorf("%d orders with the events %s; want %d with %s", orders, got, len(answers), want)
	}
}

func TestRequestsWithOneKeyPlaceOneOrderAndGetOneAnswer(t *testing.T) {
	s := open(t)
	answers := make([]answer, 8)
	var clients sync.WaitGroup
	for i := range answers {
		clients.Go(func() { answers[i] = s.post("customer-1", "k1", `{"cents": 1999}`) })
	}
	clients.Wait()
	replays := 0
	for _, a := range answers {
		if a.status != http.StatusCreated || a.body != answers[0].body {
			t.Errorf("got %+v beside %+v", a, answers[0])
		}
		if a.replayed {
			replays++
		}
	}
	if replays != len(answers)-1 {
		t.Errorf("%d of %d answers were replays", replays, len(answers))
	}
	s.expectOrders(answers[0], s.post("customer-2", "k1", `{"cents": 1999}`))
}

func TestRefusedRequestPlacesNothing(t *testing.T) {
	s := open(t)
	first := s.post("customer-1", "k1", `{"cents": 10}`)
	for name, c := range map[string]struct {
		customer, key, body string
		status              int
	}{
		"conflict":    {"customer-1", "k1", `{"cents": 99}`, http.StatusUnprocessableEntity},
		"no key":      {"customer-1", "", `{"cents": 10}`, http.StatusBadRequest},
		"long key":    {"customer-1", strings.Repeat("k", 256), `{"cents": 10}`, http.StatusBadRequest},
		"long name":   {strings.Repeat("n", 256), "k2", `{"cents": 10}`, http.StatusBadRequest},
		"large body":  {"customer-1", "k2", `{"cents": 10}` + strings.Repeat(" ", 64<<10), http.StatusRequestEntityTooLarge},
		"bad JSON":    {"customer-1", "k2", `{`, http.StatusBadRequest},
		"no amount":   {"customer-1", "k2", `{"cents": -1}`, http.StatusBadRequest},
		"no customer": {"", "k2", `{"cents": 10}`, http.StatusForbidden},
	} {
		if got := s.post(c.customer, c.key, c.body); got.status != c.status {
			t.Errorf("%s: got %+v, want status %d", name, got, c.status)
		}
	}
	s.expectOrders(first, s.post("customer-1", "k2", `{"cents": 20}`))
}

func TestOrderWhoseEventCannotBeWrittenIsPlacedByTheRetry(t *testing.T) {
	s := open(t)
	_, err := s.db.Exec("CREATE TRIGGER fault BEFORE INSERT ON onceward_outbox BEGIN SELECT RAISE(ABORT, 'disk full'); END")
	s.must(err)
	if got := s.post("customer-1", "k1", `{"cents": 10}`); got.status != http.StatusServiceUnavailable {
		t.Errorf("got %+v", got)
	}
	s.expectOrders()
	_, err = s.db.Exec("DROP TRIGGER fault")
	s.must(err)
	s.expectOrders(s.post("customer-1", "k1", `{"cents": 10}`))
}
