package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/shoptest"
)

// backOffice is a site with a database and no brokers. What it accepts stays in the outbox.
func backOffice(t *testing.T) *site {
	t.Helper()
	s := newShop(options{}, t.Output())
	var err error
	if s.db, err = openDatabase(t.Context(), t.TempDir(), "", slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.db.close() })
	book, err := s.db.loadBook(t.Context())
	if err == nil {
		s.mailer, err = openMailer(t.Context(), s.db, "", s.logger)
	}
	if err == nil {
		err = s.db.addIndexes(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return newSite(s, book, nil)
}

// ask takes each header as "Name: value".
func (s *site) ask(ctx context.Context, method, path, body string, headers ...string) shoptest.Answer {
	w := httptest.NewRecorder()
	s.routes(http.NotFoundHandler()).ServeHTTP(w, shoptest.WithHeaders(httptest.NewRequestWithContext(ctx, method, "http://127.0.0.1"+path, strings.NewReader(body)), headers))
	return shoptest.Answer{Status: w.Code, Header: w.Header(), Body: w.Body.String()}
}

func (s *site) post(t *testing.T, key, order string) shoptest.Answer {
	return s.ask(t.Context(), http.MethodPost, "/orders", order, "Idempotency-Key: "+key)
}

func (s *site) expectWritten(t *testing.T, orders, messages int64) {
	t.Helper()
	inBook, inOutbox := shoptest.Number(t, s.shop.db.pool, "SELECT COUNT(*) FROM shop_book"), shoptest.Number(t, s.shop.db.pool, "SELECT COUNT(*) FROM onceward_outbox")
	if inBook != orders || inOutbox != messages {
		t.Errorf("%d orders in the book and %d messages in the outbox, want %d and %d", inBook, inOutbox, orders, messages)
	}
}

func TestKeysAndIDsAreEachUsedOnce(t *testing.T) {
	t.Parallel()
	s, order := backOffice(t), orderLine("1", "c1", 2)
	const receipt = `{"id":"1","customer":"c1","total_cents":200,"state":"accepted"}`
	first := s.post(t, `"k"`, order).Expect(t, http.StatusCreated, receipt)
	again := s.post(t, "k", "\ufeff"+strings.ReplaceAll(order, ",", ",\r\n ")).Expect(t, http.StatusCreated, receipt)
	if first.Header.Get("Idempotent-Replayed") != "" || again.Header.Get("Idempotent-Replayed") != "true" || again.Header.Get("Location") != "/orders/1" {
		t.Errorf("the headers were %v, then %v", first.Header, again.Header)
	}
	s.post(t, "k", orderLine("2", "c1", 2)).Expect(t, http.StatusUnprocessableEntity, "Idempotency-Key was used for another order")
	s.post(t, "K", orderLine("1", "c2", 2)).Expect(t, http.StatusUnprocessableEntity, `id "1" was used before with other content`)
	s.ask(t.Context(), http.MethodGet, "/orders/2", "").Expect(t, http.StatusNotFound, `no order with the id "2"`)
	s.expectWritten(t, 1, 1)

	s.post(t, "K", order).Expect(t, http.StatusCreated, receipt)
	s.expectWritten(t, 1, 2)
	if stopped, resent := s.shop.tally().AtAPI, s.desk.resent.Load(); stopped != 1 || resent != 1 {
		t.Errorf("%d stopped and %d resent", stopped, resent)
	}
}

func TestBadRequestsAreExplainedAndLeaveTheKeyFree(t *testing.T) {
	t.Parallel()
	s, order := backOffice(t), orderLine("1", "c1", 2)
	for want, headers := range map[string][]string{
		"header, not 0":   nil,
		"header, not 2":   {"Idempotency-Key: a", "Idempotency-Key: a"},
		"has 0 bytes":     {`Idempotency-Key: ""`},
		"has 256 bytes":   {"Idempotency-Key: " + strings.Repeat("k", 256)},
		"printable ASCII": {"Idempotency-Key: clé"},
		"double quotes":   {`Idempotency-Key: "a", "b"`},
	} {
		s.ask(t.Context(), http.MethodPost, "/orders", order, headers...).Expect(t, http.StatusBadRequest, want)
	}
	for body, want := range map[string]string{
		"":                   "not a JSON object",
		order + "\n" + order: "bad JSON",
		withItems(`{"sku":"s","quantity":1,"unit_cents":2.55}`): `"unit_cents" must be a whole number`,
	} {
		if a := s.post(t, "k", body).Expect(t, http.StatusBadRequest, want); a.Header.Get("Content-Type") != "application/problem+json" {
			t.Error(a.Header)
		}
	}
	largest := order + strings.Repeat(" ", maxLineBytes-len(order))
	s.post(t, "k", largest+" ").Expect(t, http.StatusRequestEntityTooLarge, "512 KiB")
	s.expectWritten(t, 0, 0)
	s.post(t, "k", largest).Expect(t, http.StatusCreated, "accepted")
}

func TestLocationFindsAnOrderWhateverItsID(t *testing.T) {
	t.Parallel()
	s := backOffice(t)
	for i, id := range []string{".", "..", "/", "a//b/", "../state.json", "%41?x#y", "é ", "<b>"} {
		placed := s.post(t, strconv.Itoa(i), orderLine(id, "c1", i)).Expect(t, http.StatusCreated, "accepted")
		s.ask(t.Context(), http.MethodGet, placed.Header.Get("Location"), "").Expect(t, http.StatusOK, placed.Body)
	}
}

func TestRivalsForOneIDOrOneKeyLeaveOneOrder(t *testing.T) {
	t.Parallel()
	s := backOffice(t)
	var rivals sync.WaitGroup
	statuses := make([]int, 16)
	for i := range statuses {
		key, order := "one", orderLine(strconv.Itoa(i), "c1", 1)
		if i%2 == 0 {
			key, order = strconv.Itoa(i), orderLine("one", "c1", i)
		}
		rivals.Go(func() { statuses[i] = s.post(t, key, order).Status })
	}
	rivals.Wait()
	if all := fmt.Sprint(statuses); strings.Count(all, "201") != 2 || strings.Count(all, "422")+strings.Count(all, "409") != 14 {
		t.Error(all)
	}
	s.expectWritten(t, 2, 2)
}

func TestDeskRefusesWhatItCannotTakeNow(t *testing.T) {
	t.Parallel()
	s, order := backOffice(t), orderLine("1", "c1", 2)
	s.post(t, "first", order).Expect(t, http.StatusCreated, "accepted")
	s.desk.taken.Store(maxOrders)
	s.post(t, "k", order).Expect(t, http.StatusInsufficientStorage, "1,000,000 keys")
	s.desk.taken.Store(0)
	s.desk.takenBytes.Store(maxInputBytes)
	s.post(t, "k", order).Expect(t, http.StatusInsufficientStorage, "256 MiB")
	s.post(t, "first", order).Expect(t, http.StatusCreated, "accepted")

	leave, err := s.desk.awaitTurn(t.Context(), "k")
	if err != nil {
		t.Fatal(err)
	}
	if a := s.post(t, "k", order).Expect(t, http.StatusConflict, "not been answered yet"); a.Header.Get("Retry-After") == "" {
		t.Error(a.Header)
	}
	for i := 1; i < maxWaiting; i++ {
		err = errors.Join(err, s.desk.join(strconv.Itoa(i)))
	}
	s.post(t, "more", order).Expect(t, http.StatusServiceUnavailable, "256 requests are waiting")
	leave()
	s.desk.close()
	s.post(t, "k", order).Expect(t, http.StatusServiceUnavailable, "closing")
	if err := errors.Join(err, s.desk.awaitClosed(t.Context())); err != nil {
		t.Error(err)
	}
	s.expectWritten(t, 1, 1)
}

func TestAnOrderThatCannotBeEnqueuedIsNotAccepted(t *testing.T) {
	t.Parallel()
	s, order := backOffice(t), orderLine("1", "c1", 2)
	s.exec(t, "ALTER TABLE onceward_outbox RENAME TO away")
	s.post(t, "k", order).Expect(t, http.StatusServiceUnavailable, "with the same Idempotency-Key")
	s.exec(t, "ALTER TABLE away RENAME TO onceward_outbox")
	s.expectWritten(t, 0, 0)
	s.post(t, "k", order).Expect(t, http.StatusCreated, "accepted")
	s.expectWritten(t, 1, 1)
}

func TestOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	s := backOffice(t)
	for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://127.0.0.1:1", "Origin: null"} {
		for _, path := range []string{"/orders", "/faults/crash-consumer"} {
			s.ask(t.Context(), http.MethodPost, path, orderLine("1", "c1", 1), "Idempotency-Key: k", header).Expect(t, http.StatusForbidden, "the shop")
		}
	}
	s.expectWritten(t, 0, 0)
	a := s.ask(t.Context(), http.MethodGet, "/", "").Expect(t, http.StatusOK, "<title>Onceward shop")
	contains(t, a.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
}

func FuzzParseKey(f *testing.F) {
	f.Add(`"a \"b\" \\"`)
	f.Add("8e03-978e")
	f.Fuzz(func(t *testing.T, header string) {
		key, err := parseKey([]string{header})
		if err != nil {
			return
		}
		// For printable ASCII, Go's quoting is that of RFC 8941.
		if quoted := strconv.QuoteToASCII(key); header != key && header != quoted || (dedup.Request{ID: key}).Validate() != nil {
			t.Fatalf("%q gives the key %q", header, key)
		}
	})
}
