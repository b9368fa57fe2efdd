// Package shoptest checks the sample shop from outside: it kills the program,
// and reads its report and its tables without using any of its code.
package shoptest

import (
	"bufio"
	"database/sql"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Verdict is how a report ends when all is well.
const Verdict = "0 lost, 0 doubled. Every order was applied exactly once.\n"

// SeedVariable names the environment variable that repeats the delays of KillAndResume.
const SeedVariable = "ONCEWARD_SEED"

// Figures sum up the shop's tables.
type Figures struct {
	Orders, Customers, SKUs, Totals, Balances, Units int64
}

// ReadFigures sums up the tables in db.
func ReadFigures(tb testing.TB, db *sql.DB) Figures {
	tb.Helper()
	return Figures{
		Orders:    Number(tb, db, "SELECT COUNT(*) FROM orders"),
		Customers: Number(tb, db, "SELECT COUNT(*) FROM customers"),
		SKUs:      Number(tb, db, "SELECT COUNT(*) FROM stock"),
		Totals:    Number(tb, db, "SELECT SUM(total_cents) FROM orders"),
		Balances:  Number(tb, db, "SELECT SUM(balance_cents) FROM customers"),
		Units:     Number(tb, db, "SELECT SUM(sold) FROM stock"),
	}
}

// Number runs a query for one number, and takes NULL for 0.
func Number(tb testing.TB, db *sql.DB, query string) int64 {
	tb.Helper()
	var n sql.NullInt64
	if err := db.QueryRowContext(tb.Context(), query).Scan(&n); err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	return n.Int64
}

// Reported returns the number that follows label in a report.
func Reported(tb testing.TB, report, label string) int {
	tb.Helper()
	match := regexp.MustCompile(`(?m)^  ` + label + ` +([\d,]+)`).FindStringSubmatch(report)
	if match == nil {
		tb.Fatalf("no %q in the report:\n%s", label, report)
	}
	n, err := strconv.Atoi(strings.ReplaceAll(match[1], ",", ""))
	if err != nil {
		tb.Fatal(err)
	}
	return n
}

// ExpectFaults fails the test unless a report of a run on embedded brokers
// shows every kind of fault, duplicates stopped in both places, and the Verdict.
func ExpectFaults(tb testing.TB, report string) {
	tb.Helper()
	for _, label := range []string{"resent", "leaders killed", "acknowledgements dropped", "consumers crashed", "at the broker", "at the database"} {
		if Reported(tb, report, label) == 0 {
			tb.Errorf("%s: 0", label)
		}
	}
	if !strings.HasSuffix(report, Verdict) {
		tb.Errorf("the report does not end well:\n%s", report)
	}
}

// KillAndResume starts the program again and again, and kills it ever later,
// until a run finishes by itself. It returns that run's report. The first kills
// fall in start-up; one more comes as soon as some orders have been applied.
func KillAndResume(tb testing.TB, command func() *exec.Cmd) (report string) {
	tb.Helper()
	seed, err := strconv.ParseUint(os.Getenv(SeedVariable), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	tb.Logf("%s=%d", SeedVariable, seed)
	random := rand.New(rand.NewPCG(seed, 0))

	kills, killedMidway := 0, false
	for delay := 2 * time.Millisecond; ; kills++ {
		cmd := command()
		report, log := Interrupt(tb, cmd, os.Kill, delay, !killedMidway)
		if cmd.ProcessState.Exited() {
			if !cmd.ProcessState.Success() || !killedMidway {
				tb.Fatalf("after %d kills (one midway: %v): %v\n%s%s", kills, killedMidway, cmd.ProcessState, log, report)
			}
			tb.Logf("the run after %d kills finished", kills)
			return report
		}
		killedMidway = killedMidway || strings.Contains(log, progressLine)
		delay += time.Duration(random.Float64() * float64(delay))
	}
}

const progressLine = "messages handled;"

// Interrupt runs cmd and sends it a signal after delay or, if atProgress is
// set, at its first progress line. It returns its two outputs once it has ended.
func Interrupt(tb testing.TB, cmd *exec.Cmd, signal os.Signal, delay time.Duration, atProgress bool) (stdout, stderr string) {
	tb.Helper()
	var out, log strings.Builder
	cmd.Stdout = &out
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	send := func() { _ = cmd.Process.Signal(signal) } // fails only if the process has ended
	timer := time.AfterFunc(delay, send)
	defer timer.Stop()
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		log.WriteString(lines.Text() + "\n")
		if atProgress && strings.Contains(lines.Text(), progressLine) && timer.Stop() {
			send()
		}
	}
	_ = cmd.Wait() // the caller reads ProcessState
	return out.String(), log.String()
}
