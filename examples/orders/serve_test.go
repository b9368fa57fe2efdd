package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/shoptest"
)

func TestAnsweredOrdersOutliveFaultsSIGKILLAndCtrlC(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serve := func(input string) *shoptest.Server {
		return shoptest.Serve(t, process(t, input, "--serve", ":0", "--dir", dir, "--input", "-"))
	}
	post := func(s *shoptest.Server, from, to int) {
		for i := from; i < to; i++ {
			s.Post(strconv.Itoa(i), orderLine(strconv.Itoa(i), "c1", 1)).Expect(t, http.StatusCreated, "accepted")
		}
	}
	press := func(s *shoptest.Server, f fault) shoptest.Answer {
		return s.Ask(http.MethodPost, "/faults/"+string(f), "")
	}

	first := serve("")
	if !strings.HasPrefix(first.URL, "http://127.0.0.1:") {
		t.Errorf("it listens at %s", first.URL)
	}
	first.Ask(http.MethodGet, "/console/state.json", "", "Host: rebound.test").Expect(t, http.StatusForbidden, "loopback")
	press(first, "flood").Expect(t, http.StatusNotFound, "kill-leader")
	press(first, dropAck).Expect(t, http.StatusAccepted, "")
	press(first, dropAck).Expect(t, http.StatusConflict, "Waiting for the next order")
	press(first, crashConsumer).Expect(t, http.StatusAccepted, "")
	first.Ask(http.MethodGet, "/state.json", "").Expect(t, http.StatusOK, `"dropped":0,"crashes":0`)
	post(first, 0, 5)
	first.Stop(os.Kill)

	second := serve(orderLine("file", "c2", 10))
	for _, f := range []fault{dropAck, crashConsumer, crashMailer} {
		press(second, f).Expect(t, http.StatusAccepted, "")
	}
	post(second, 3, 8)
	second.Post("new", orderLine("file", "c2", 10)).Expect(t, http.StatusCreated, "accepted")
	press(second, killLeader).Expect(t, http.StatusAccepted, "")
	second.Await("/state.json", `"kills":1`)
	post(second, 8, 10)
	report, _ := second.Close()
	for label, want := range map[string]int{"leaders killed": 1, "consumers crashed": 1, "mailers crashed": 1, "at the API": 2, "from earlier runs": 5, "confirmations": 11} {
		if got := shoptest.Reported(t, report, label); got != want {
			t.Errorf("%s: %d, want %d", label, got, want)
		}
	}
	shoptest.ExpectFaults(t, report)
	expectTables(t, dir, shoptest.Figures{Orders: 11, Customers: 2, SKUs: 1, Totals: 2000, Balances: 2000, Units: 20})
}

func TestAnOrderThatVanishesOnItsWayIsShownAsLost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := shoptest.Serve(t, process(t, "", "--serve", ":0", "--dir", dir))
	// The book gains an order, and the outbox no message for it.
	if _, err := tables(t, dir).ExecContext(t.Context(), "INSERT INTO shop_book VALUES (0, ?)", []byte(orderLine("gone", "c1", 1))); err != nil {
		t.Fatal(err)
	}
	s.Post("k", orderLine("kept", "c2", 1)).Expect(t, http.StatusCreated, "accepted")
	s.Await("/state.json", `"lost":1,"doubled":0,"differences":\["order \\"gone\\" is missing"`)
	status, report, _ := s.Stop(os.Interrupt)
	if contains(t, report, "1 lost, 0 doubled. FAILED"); status != exitFailed {
		t.Errorf("exit status %d", status)
	}
}

// interrupter is a standard error that presses Ctrl-C as soon as the shop is open.
type interrupter context.CancelFunc

func (press interrupter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "is open") {
		press()
	}
	return len(line), nil
}

func TestClosingGivesUpOnOrdersThatStandStill(t *testing.T) {
	t.Parallel()
	ctx, press := context.WithCancel(t.Context())
	defer press()
	s := newShop(options{serve: ":0", brokers: brokertest.New(t).Addrs()}, interrupter(press))
	s.patience = 200 * time.Millisecond
	s.handler = func(*database) consumer.Handler {
		return consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return errors.New("disk full") })
	}
	if _, err := s.run(ctx, generate(1)); err == nil || !strings.Contains(err.Error(), "no progress for 200ms, with accepted orders still on their way") {
		t.Errorf("got %v", err)
	}
}

func TestButtonsThatCannotWorkSayWhy(t *testing.T) {
	t.Parallel()
	s := backOffice(t)
	press := func(f fault) shoptest.Answer { return s.ask(t.Context(), http.MethodPost, "/faults/"+string(f), "") }
	for _, f := range allFaults {
		press(f).Expect(t, http.StatusConflict, "--chaos=false")
	}
	s.shop.chaos = true
	press(killLeader).Expect(t, http.StatusConflict, "--brokers")
	press(dropAck).Expect(t, http.StatusConflict, "--brokers")
	press(crashConsumer).Expect(t, http.StatusAccepted, "")
}

func TestABadAddressAcceptsNothing(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	for addr, want := range map[string]string{"8080": "as in 127.0.0.1:8080", taken.Addr().String(): "choose another address"} {
		dir := t.TempDir()
		_, log := shopping(t, exitFailed, orderLine("1", "c1", 1), "--input", "-", "--dir", dir, "--serve", addr)
		contains(t, log, "--serve: ", want)
		if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
			t.Errorf("it left %v, %v", files, err)
		}
	}
}
