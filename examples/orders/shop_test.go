package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/shoptest"
)

// beTheShop, if set, makes the test binary the program itself.
const beTheShop = "ONCEWARD_TEST_BE_THE_SHOP"

func TestMain(m *testing.M) {
	if os.Getenv(beTheShop) != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

func process(t *testing.T, stdin string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stdin = append(os.Environ(), beTheShop+"=1"), strings.NewReader(stdin)
	return cmd
}

// shopping runs the command in this process, and checks its exit status.
func shopping(t *testing.T, status int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	if got := command(args, strings.NewReader(stdin), &out, &log); got != status {
		t.Fatalf("exit status %d, want %d\n%s%s", got, status, &log, &out)
	}
	return out.String(), log.String()
}

func tables(t *testing.T, dir string) *sql.DB {
	t.Helper()
	d, err := openSQLite(filepath.Join(dir, "orders.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.close() })
	return d.pool
}

func expectTables(t *testing.T, dir string, want shoptest.Figures) {
	t.Helper()
	if got := shoptest.ReadFigures(t, tables(t, dir)); got != want {
		t.Errorf("the tables hold %+v, want %+v", got, want)
	}
}

// ofUnits gives the figures for orders from orderLine.
func ofUnits(orders, customers, units int64) shoptest.Figures {
	return shoptest.Figures{Orders: orders, Customers: customers, SKUs: 1, Totals: 100 * units, Balances: 100 * units, Units: units}
}

// generated returns n generated orders as JSON Lines, with their figures.
func generated(n int) (string, shoptest.Figures) {
	var text strings.Builder
	orders := generate(n).orders
	for _, e := range orders {
		text.WriteString(string(e.body) + "\n")
	}
	f := expect(orders)
	return text.String(), shoptest.Figures{
		Orders: int64(n), Customers: int64(len(f.balances)), SKUs: int64(len(f.sold)),
		Totals: sum(f.balances), Balances: sum(f.balances), Units: sum(f.sold),
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestDefaultRun(t *testing.T) {
	t.Parallel()
	report, log := shopping(t, exitOK, "")
	t.Log(report)
	shoptest.ExpectFaults(t, report)
	for label, least := range map[string]int{"mailers crashed": 1, "at the mailer": 1, "confirmations": generatedOrders} {
		if n := shoptest.Reported(t, report, label); n < least {
			t.Errorf("%s: %d", label, n)
		}
	}
	if shoptest.Reported(t, report, "sent") != generatedOrders || strings.Count(log, "\n") > 1+loggedSteps || strings.Contains(log, "\r") {
		t.Errorf("standard error has:\n%s", log)
	}
}

func TestOneOrderMeetsEveryFault(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "odd ?name#%41")
	report, _ := shopping(t, exitOK, orderLine("1", "c1", 2), "--input", "-", "--dir", dir)
	shoptest.ExpectFaults(t, report)
	expectTables(t, dir, ofUnits(1, 1, 2))
	if _, err := os.Stat(filepath.Join(dir, "orders.db")); err != nil {
		t.Error(err)
	}
}

func TestOtherBrokersGetResendsAndCrashesOnly(t *testing.T) {
	t.Parallel()
	brokers := strings.Join(brokertest.New(t).Addrs(), ", ")
	// The second database shares the brokers, and must meet no order of the first.
	for _, id := range []string{"1", "2"} {
		report, _ := shopping(t, exitOK, orderLine(id, "c1", 2), "--input", "-", "--brokers", brokers)
		if shoptest.Reported(t, report, "consumers crashed") != 1 || shoptest.Reported(t, report, "at the database") == 0 || strings.Contains(report, "killed") {
			t.Error(report)
		}
	}
}

func TestSIGKILLAtAnyMomentChangesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	text, want := generated(150)
	report := shoptest.KillAndResume(t, func() *exec.Cmd { return process(t, text, "--input", "-", "--dir", dir) })
	shoptest.ExpectFaults(t, report)
	expectTables(t, dir, want)
}

func TestCtrlCGivesNoVerdictAndAnyLaterRunFinishesTheWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	text, want := generated(150)
	cmd := process(t, text, "--input", "-", "--dir", dir)
	report, log := shoptest.Interrupt(t, cmd, os.Interrupt, time.Hour, true)
	if cmd.ProcessState.ExitCode() != exitInterrupted || report != "" {
		t.Fatalf("%v\n%s%s", cmd.ProcessState, log, report)
	}
	contains(t, log, "to resume")
	if shoptest.ReadFigures(t, tables(t, dir)).Orders == want.Orders {
		t.Fatal("the interruption came too late")
	}
	shopping(t, exitOK, "", "--input", "-", "--dir", dir, "--chaos=false")
	expectTables(t, dir, want)
}

func TestWithoutDedupTheAuditFails(t *testing.T) {
	t.Parallel()
	s := newShop(options{chaos: true}, io.Discard)
	s.handler = func(d *database) consumer.Handler {
		return consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
			// Under a new id for each delivery, the store stops nothing.
			return errors.Join(d.exactlyOnce().Handle(ctx, []*consumer.Message{consumer.NewMessage(m.Message, rand.Text(), 1)})...)
		})
	}
	r, err := s.run(t.Context(), generate(2))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if status := r.print(&out); status != exitFailed {
		t.Errorf("exit status %d", status)
	}
	t.Log(&out)
	contains(t, out.String(), "0 lost, 2 doubled. FAILED", `order "G000001" was applied`)
}

func TestStallEndsTheRunAndNamesItsCause(t *testing.T) {
	t.Parallel()
	s := newShop(options{brokers: brokertest.New(t).Addrs()}, io.Discard)
	s.patience = 200 * time.Millisecond
	s.handler = func(*database) consumer.Handler {
		return consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return errors.New("disk full") })
	}
	if _, err := s.run(t.Context(), generate(1)); err == nil || !strings.Contains(err.Error(), "no progress for 200ms, with 0 of 1 messages handled; last warning:") {
		t.Errorf("got %v", err)
	}
}

func TestBadLinesAreReportedAndGoodOrdersApplied(t *testing.T) {
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "orders.jsonl")
	lines := []string{
		"\ufeff" + orderLine("1", "c1", 1), "", "{broken", orderLine("1", "c2", 1), orderLine("1", "c1", 1),
		`{"id":"2"}`, orderLine("2", "C1", 20), orderLine("2", "C1", 99),
	}
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	report, log := shopping(t, exitFailed, "", "--input", file, "--dir", dir, "--chaos=false")
	contains(t, log, "line 3: bad JSON", `line 4: id "1" was used on line 1 with`, `line 6: "customer" is missing`, `line 8: id "2" was used on line 7 with`)
	contains(t, report, "0 lost, 0 doubled", "lines were rejected: 4.")
	if shoptest.Reported(t, report, "resent") != 1 || shoptest.Reported(t, report, "consumers crashed") != 0 {
		t.Error(report)
	}
	expectTables(t, dir, ofUnits(2, 2, 21))
}

func TestLaterRunsBuildOnEarlierOnes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := func(status int, lines ...string) string {
		t.Helper()
		report, log := shopping(t, status, strings.Join(lines, "\n"), "--input", "-", "--dir", dir, "--chaos=false")
		return log + report
	}
	contains(t, run(exitOK), "The input has no orders")
	run(exitOK, orderLine("1", "c1", 1))
	run(exitOK, orderLine("1", "c1", 1), orderLine("2", "c2", 10))
	contains(t, run(exitFailed, orderLine("2", "c3", 7), orderLine("3", "c1", 100)), `line 1: id "2" was used in an earlier run`, "0 lost, 0 doubled")
	expectTables(t, dir, ofUnits(3, 2, 111))

	if _, err := tables(t, dir).ExecContext(t.Context(), "DELETE FROM orders WHERE id = '1'"); err != nil {
		t.Fatal(err)
	}
	contains(t, run(exitFailed), "1 lost, 0 doubled. FAILED", `order "1" is missing`)
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	t.Parallel()
	busy := t.TempDir()
	_, release, err := claimDir(t.Context(), busy)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = release() }()
	for _, tc := range []struct {
		status int
		want   string
		args   []string
	}{
		{exitUsage, "not defined: -postgres", []string{"--postgres", "x"}},
		{exitFailed, "--redis: invalid port", []string{"--redis", "redis://:secret@127.0.0.1:port"}},
		{exitUsage, `unexpected argument "false"`, []string{"--chaos", "false"}},
		{exitUsage, "must not be empty", []string{"--input", ""}},
		{exitFailed, "--input: open", []string{"--input", filepath.Join(busy, "absent")}},
		{exitFailed, "--input: read", []string{"--input", busy}},
		{exitFailed, "another run is using", []string{"--dir", busy}},
		{exitFailed, "not host:port", []string{"--brokers", "nowhere"}},
		{exitFailed, "names no database", []string{"--mysql", "user:secret@tcp(127.0.0.1:0)/"}},
	} {
		report, log := shopping(t, tc.status, "", append([]string{"--input", "-"}, tc.args...)...)
		if contains(t, log, tc.want); report != "" || strings.Contains(log, "secret") {
			t.Errorf("%v printed %s%s", tc.args, log, report)
		}
	}
	help, _ := shopping(t, exitOK, "", "--help")
	contains(t, help, "-input FILE", "-chaos")
}
