package payment_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/payment"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// bank is a provider that honours idempotency keys, until it forgets them.
type bank struct {
	mu           sync.Mutex
	keys         map[string]bool
	charges      map[string]string // the replies, by reference
	calls, taken int
	failNext     bool // after taking the money
}

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls++
	reference := r.URL.Query().Get("reference")
	var charge struct {
		Card  string
		Cents int
	}
	switch {
	case r.Method == http.MethodGet && b.charges[reference] == "":
		w.WriteHeader(http.StatusNotFound)
		return
	case r.Method == http.MethodGet:
		fmt.Fprint(w, b.charges[reference])
		return
	case json.NewDecoder(r.Body).Decode(&charge) != nil:
		w.WriteHeader(http.StatusBadRequest)
		return
	case charge.Card == "busy" && b.calls == 1:
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	key, paid := r.Header.Get("Idempotency-Key"), charge.Card != "declined"
	if !b.keys[key] || key == "" {
		b.keys[key], b.charges[reference] = true, fmt.Sprintf(`{"id": "ch_%d", "paid": %t}`, len(b.charges)+1, paid)
		if paid {
			b.taken += charge.Cents
		}
	}
	switch {
	case b.failNext:
		b.failNext = false
		w.WriteHeader(http.StatusBadGateway)
		return
	case paid:
		w.WriteHeader(http.StatusCreated)
	default:
		w.WriteHeader(http.StatusPaymentRequired)
	}
	fmt.Fprint(w, b.charges[reference])
}

func (b *bank) forgetKeys() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.keys)
}

func (b *bank) expect(t *testing.T, calls, taken int) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls != calls || b.taken != taken {
		t.Errorf("the bank took %d cents in %d calls; want %d in %d", b.taken, b.calls, taken, calls)
	}
}

func (b *bank) start(t *testing.T) payment.Provider {
	b.keys, b.charges = map[string]bool{}, map[string]string{}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	return payment.Provider{URL: server.URL, Client: server.Client()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, file string, handler func(*sqldedup.Store) consumer.Handler) (*deduptest.Tester, *sql.DB) {
	db, err := sql.Open("sqlite", file)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	store, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "payments"})
	must(t, err)
	box, err := outbox.SQLite(t.Context(), db, outbox.Config{})
	must(t, err)
	return deduptest.New(t, deduptest.Config{Store: store, Handler: handler(store), Outbox: box}), db
}

func order(id, card string) kafka.Message {
	return producer.WithID(kafka.Message{Topic: "orders", Key: []byte(id), Value: fmt.Appendf(nil, `{"card": %q, "cents": 1999}`, card)}, id)
}

func expect(t *testing.T, got deduptest.Result, want deduptest.Outcome, event string) {
	t.Helper()
	var events string
	for _, e := range got.Events {
		events += string(e.Value)
	}
	if got.Outcome != want || events != event {
		t.Errorf("got %s (%v) with %s; want %s with %s", got.Outcome, got.Err, events, want, event)
	}
}

// The test runs itself again as the process that dies.
func TestCardIsChargedOnceThroughACrashBetweenCallAndRecord(t *testing.T) {
	const crashed = 7
	if url := os.Getenv("CRASH_BANK"); url != "" {
		provider := payment.Provider{URL: url, Client: new(http.Client)}
		tester, _ := open(t, os.Getenv("CRASH_DB"), func(store *sqldedup.Store) consumer.Handler {
			return store.EffectHandler(provider.Charge, func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, reply []byte) error {
				must(t, payment.Record(ctx, tx, m, reply))
				os.Exit(crashed)
				return nil
			})
		})
		t.Fatal("no crash:", tester.Deliver(order("o1", "tok_1")))
	}

	var b bank
	provider, file := b.start(t), filepath.Join(t.TempDir(), "shop.db")
	tester, db := open(t, file, provider.Handler)
	_, err := db.Exec(payment.Schema)
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	first := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	first.Env = append(os.Environ(), "CRASH_BANK="+provider.URL, "CRASH_DB="+file)
	output, err := first.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != crashed {
		t.Fatalf("the first process ended with %v: %s", err, output)
	}
	b.expect(t, 1, 1999)

	expect(t, tester.Deliver(order("o1", "tok_1")), deduptest.Applied, `{"order":"o1","id":"ch_1","paid":true}`)
	expect(t, tester.Deliver(order("o1", "tok_1")), deduptest.Duplicate, "")
	b.expect(t, 2, 1999)
	var payments string
	must(t, db.QueryRow("SELECT group_concat(charge_id) FROM payments WHERE paid").Scan(&payments))
	if payments != "ch_1" {
		t.Errorf("recorded %s", payments)
	}
}

func TestChargeThatNeverArrivedIsMadeOnTheRetry(t *testing.T) {
	var b bank
	tester, db := open(t, filepath.Join(t.TempDir(), "shop.db"), b.start(t).Handler)
	_, err := db.Exec(payment.Schema)
	must(t, err)

	expect(t, tester.Deliver(order("o1", "busy")), deduptest.Failed, "")
	b.expect(t, 1, 0)
	expect(t, tester.Deliver(order("o1", "busy")), deduptest.Applied, `{"order":"o1","id":"ch_1","paid":true}`)
	b.expect(t, 3, 1999)
}

func TestReplyThatDoesNotSayWhetherItIsPaidIsNoDecline(t *testing.T) {
	m := consumer.NewMessage(order("o1", "tok_1"), "o1", 1)
	if payment.Record(t.Context(), nil, m, []byte(`{"id": "ch_1"}`)) == nil {
		t.Error("it was recorded")
	}
}

func TestLostReplyIsRetriedADeclineRecordedAndABadOrderParked(t *testing.T) {
	b := bank{failNext: true}
	tester, db := open(t, filepath.Join(t.TempDir(), "shop.db"), b.start(t).Handler)
	_, err := db.Exec(payment.Schema)
	must(t, err)

	expect(t, tester.Deliver(order("o1", "tok_1")), deduptest.Failed, "")
	b.forgetKeys()
	expect(t, tester.Deliver(order("o1", "tok_1")), deduptest.Applied, `{"order":"o1","id":"ch_1","paid":true}`)
	expect(t, tester.Deliver(order("o2", "declined")), deduptest.Applied, `{"order":"o2","id":"ch_2","paid":false}`)
	expect(t, tester.Deliver(producer.WithID(kafka.Message{Topic: "orders"}, "o3")), deduptest.Parked, "")
	b.expect(t, 4, 1999)
}
