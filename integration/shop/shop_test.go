// Package shop_test runs the built sample shop on real orders.
package shop_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/internal/shoptest"
)

// program is the path of the built shop.
var program string

func TestMain(m *testing.M) {
	run := buildAndRun
	if os.Getenv(workerDSN) != "" {
		run = func(*testing.M) error { return work(context.Background()) }
	}
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "shop-test-")
	if err != nil {
		return err
	}
	program = filepath.Join(dir, "orders")
	build := exec.Command("go", "build", "-o", program, "./examples/orders")
	build.Dir, build.Stderr = filepath.Join("..", ".."), os.Stderr
	if err = build.Run(); err == nil {
		kafkatest.Main(m)
	}
	_ = os.RemoveAll(dir)
	return err
}

func realOrders(t *testing.T) string {
	t.Helper()
	path := os.Getenv("ONCEWARD_ORDERS")
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("ONCEWARD_ORDERS must be the absolute path of retail-orders.jsonl (see docs/sample-shop.md): %v", err)
	}
	return path
}

// openSQLite connects at first use.
func openSQLite(t *testing.T, dir string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, "orders.db")+"?_pragma=busy_timeout(60000)")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
}

// onEachDatabase gives test the flags for an empty database, and a way to read it.
func onEachDatabase(t *testing.T, test func(t *testing.T, flags []string, db *sql.DB)) {
	t.Run("SQLite", func(t *testing.T) {
		dir := t.TempDir()
		test(t, []string{"--dir", dir}, openSQLite(t, dir))
	})
	t.Run("MySQL", func(t *testing.T) {
		config := mysqltest.Config(t)
		test(t, []string{"--dir", t.TempDir(), "--mysql", config.FormatDSN()}, mysqltest.Open(t, config))
	})
}

func shop(t *testing.T, stdin string, flags ...string) (status int, output string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, flags...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	t.Log(string(out))
	return cmd.ProcessState.ExitCode(), string(out)
}

func expectRealFigures(t *testing.T, db *sql.DB) {
	t.Helper()
	want := shoptest.Figures{Orders: 4894, Customers: 1750, SKUs: 3159, Totals: 180_701_993, Balances: 180_701_993, Units: 929_183}
	if got := shoptest.ReadFigures(t, db); got != want {
		t.Errorf("the tables hold %+v, want %+v", got, want)
	}
	for query, want := range map[string]int64{
		"SELECT balance_cents FROM customers WHERE id = 'guest'": 34_079_538,
		"SELECT sold FROM stock WHERE sku = '85123A'":            10_621,
		"SELECT sold FROM stock WHERE sku = '85123a'":            126,
	} {
		if got := shoptest.Number(t, db, query); got != want {
			t.Errorf("%s: %d, want %d", query, got, want)
		}
	}
}

func TestRealOrdersUnderFaults(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, flags []string, db *sql.DB) {
		status, output := shop(t, "", append(flags, "--input", realOrders(t))...)
		if status != 0 {
			t.Fatalf("exit status %d", status)
		}
		shoptest.ExpectFaults(t, output)
		expectRealFigures(t, db)
		expectConfirmations(t, db)
	})
}

func TestRealOrdersThroughSIGKILL(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, flags []string, db *sql.DB) {
		flags = append(flags, "--input", realOrders(t))
		report := shoptest.KillAndResume(t, func() *exec.Cmd { return exec.CommandContext(t.Context(), program, flags...) })
		t.Log(report)
		shoptest.ExpectFaults(t, report)
		expectRealFigures(t, db)
		expectConfirmations(t, db)
	})
}

func TestRedisGuardsTheConfirmationsThroughSIGKILL(t *testing.T) {
	config, client := mysqltest.Config(t), redistest.Client(t)
	db := mysqltest.Open(t, config)
	flags := []string{"--dir", t.TempDir(), "--mysql", config.FormatDSN(), "--input", realOrders(t)}
	report := shoptest.KillAndResume(t, func() *exec.Cmd {
		return exec.CommandContext(t.Context(), program, append(flags, "--redis", redistest.URL(t))...)
	})
	t.Log(report)
	shoptest.ExpectFaults(t, report)
	expectRealFigures(t, db)

	var name string
	if err := db.QueryRowContext(t.Context(), "SELECT value FROM shop_settings WHERE name = 'topic'").Scan(&name); err != nil {
		t.Fatal(err)
	}
	sent, err := client.LRange(t.Context(), "{"+name+"}:confirmations", 0, -1).Result()
	if all, distinct := len(sent), len(slices.Compact(slices.Sorted(slices.Values(sent)))); err != nil || all != 4894 || distinct != 4894 {
		t.Errorf("Redis has %d confirmations of %d orders, %v", all, distinct, err)
	}
	if n := shoptest.Number(t, db, "SELECT COUNT(*) FROM confirmations"); n != 0 {
		t.Errorf("the database has %d confirmations too", n)
	}
	if status, output := shop(t, "", flags...); status != 1 || !strings.Contains(output, "was first used with --redis") {
		t.Errorf("without --redis: exit status %d", status)
	}
}

func TestNamesThatCollationsWouldMergeStayDistinct(t *testing.T) {
	t.Parallel()
	names := []string{"e", "E", "é", "e ", "e\\u0000", "'); DROP TABLE stock; --", "😀", "😁"}
	var input strings.Builder
	for _, name := range names {
		fmt.Fprintf(&input, `{"id":"%[1]s","customer":"%[1]s","lines":[{"sku":"%[1]s","quantity":1,"unit_cents":1}]}`+"\n", name)
	}
	onEachDatabase(t, func(t *testing.T, flags []string, db *sql.DB) {
		status, _ := shop(t, input.String(), append(flags, "--input", "-", "--chaos=false")...)
		n := int64(len(names))
		if got := shoptest.ReadFigures(t, db); status != 0 || got != (shoptest.Figures{Orders: n, Customers: n, SKUs: n, Totals: n, Balances: n, Units: n}) {
			t.Errorf("exit status %d; the tables hold %+v", status, got)
		}
	})
}

func TestSomeoneElsesTablesAreLeftAlone(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, flags []string, db *sql.DB) {
		execute(t, db, "CREATE TABLE orders (id TEXT, total_cents BIGINT)", "INSERT INTO orders VALUES ('theirs', 1)")
		status, output := shop(t, "", flags...)
		if status != 1 || !strings.Contains(output, "use an empty database") || shoptest.Number(t, db, "SELECT COUNT(*) FROM orders") != 1 {
			t.Errorf("exit status %d", status)
		}
	})
}
