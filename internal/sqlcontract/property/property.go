// Package property is the randomised part of the suite that every SQL store must pass.
package property

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/segmentio/kafka-go"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// CheckWrites draws messages that mix buffered and direct writes, savepoints and
// failures, and compares the tables with a model that takes them one by one.
// rapid prints the seed of a failure.
func CheckWrites(t *testing.T, d contract.Database) {
	f := contract.New(t, d)
	f.Exec("CREATE TABLE orders (id BIGINT PRIMARY KEY)")
	f.Exec("CREATE TABLE items (seq " + d.Serial + ", id BIGINT, FOREIGN KEY (id) REFERENCES orders (id))")
	f.Exec("CREATE TABLE nodes (id BIGINT PRIMARY KEY, up BIGINT, FOREIGN KEY (up) REFERENCES nodes (id))")
	f.Exec("CREATE TABLE plain (k INT PRIMARY KEY, n BIGINT NOT NULL)")
	f.Exec("CREATE TABLE notes (seq " + d.Serial + ", k INT, FOREIGN KEY (k) REFERENCES plain (k))")
	f.Exec("CREATE TABLE checked (k INT PRIMARY KEY, n BIGINT NOT NULL CHECK (n >= 0))")
	f.Exec("CREATE TABLE signless (k INT PRIMARY KEY, n " + d.Unsigned + ")")
	f.Exec("CREATE TABLE watched (k INT PRIMARY KEY, n BIGINT NOT NULL)")
	f.Exec("CREATE TRIGGER watch AFTER UPDATE ON watched FOR EACH ROW BEGIN INSERT INTO effects (id) VALUES (NEW.n); END")

	var failed, undone int
	rapid.Check(t, func(t *rapid.T) {
		f.Exec("UPDATE nodes SET up = NULL")
		for _, table := range append([]string{"notes", "nodes", "items", "orders", "effects"}, counterTables()...) {
			f.Exec("DELETE FROM " + table)
		}
		var (
			// A few kinds of step meet one another more often than all would.
			author = author{
				kinds:  rapid.SliceOfN(rapid.SampledFrom(stepKinds()), 1, 8).Draw(t, "kinds"),
				tables: rapid.SliceOfN(rapid.SampledFrom(counterTables()), 1, 4).Draw(t, "tables"),
			}
			programs = make([][]step, rapid.IntRange(1, 12).Draw(t, "messages"))
			run      []*consumer.Message
			want     = model{Counters: make(map[string]int64)}
		)
		for i := range programs {
			programs[i] = author.draw(t, 2)
			run = append(run, consumer.NewMessage(kafka.Message{Topic: "orders", Offset: int64(i)}, rand.Text(), 1))
			if !want.attempt(programs[i], &undone) {
				want.Failed, failed = append(want.Failed, int64(i)), failed+1
			}
		}

		got := model{Counters: make(map[string]int64)}
		f.Batch = rapid.Bool().Draw(t, "batch")
		h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			return perform(ctx, tx, programs[m.Offset], &got.Hooks)
		})
		for len(run) > 0 {
			done, err := contract.Handle(t.Context(), h, run)
			if errors.Is(err, dedup.ErrUnavailable) {
				t.Fatal(err)
			} else if err != nil {
				t.Logf("message %d: %v", run[done].Offset, err)
				got.Failed = append(got.Failed, run[done].Offset)
				done++
			}
			run = run[done:]
		}
		got.read(t, f)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("(-one by one +store):\n%s", diff)
		}
	})
	if failed == 0 || undone == 0 {
		t.Errorf("%d messages failed and %d savepoints were undone; want some of each", failed, undone)
	}
}

func counterTables() []string { return []string{"plain", "checked", "signless", "watched"} }

// step is one thing that a handler does.
type step struct {
	Kind, Table string
	Key, N      int64
	Inner       []step
}

func stepKinds() []string {
	return []string{"create", "row", "savepoint", "direct", "read", "reference", "reference", "node", "hook"}
}

// author draws the steps of one message after another.
type author struct {
	kinds, tables []string
	orders, nodes int64
}

func (a *author) draw(t *rapid.T, depth int) []step {
	kinds := append([]string{"add", "add"}, a.kinds...)
	steps := make([]step, rapid.IntRange(0, 6).Draw(t, "steps"))
	for i := range steps {
		s := step{Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), N: rapid.Int64Range(-4, 9).Draw(t, "n")}
		if s.Kind == "reference" {
			s.Kind = rapid.SampledFrom([]string{"order", "order", "item", "item", "note"}).Draw(t, "side")
		}
		switch s.Kind {
		case "add", "create", "read":
			s.Table, s.Key = rapid.SampledFrom(a.tables).Draw(t, "table"), rapid.Int64Range(0, 2).Draw(t, "key")
			if s.Table == "plain" && s.Key == 0 {
				s.N *= math.MaxInt64 / 9
			}
		case "order":
			a.orders++
			s.N = a.orders
		case "item":
			s.N = drawParent(t, a.orders)
		case "node":
			a.nodes++
			s.N, s.Key = a.nodes, drawParent(t, a.nodes)
		case "note":
			s.Table, s.Key = "plain", rapid.Int64Range(0, 2).Draw(t, "key")
		case "direct":
			s.Kind = rapid.SampledFrom([]string{"direct", "direct", "fail", "prepared"}).Draw(t, "way")
		case "savepoint":
			if depth > 0 {
				s.Inner = a.draw(t, depth-1)
			}
		}
		steps[i] = s
	}
	t.Logf("%+v", steps)
	return steps
}

// drawParent picks among the rows numbered so far, row 0, which never exists, and the one to come.
func drawParent(t *rapid.T, last int64) int64 {
	return last - rapid.Int64Range(-1, last).Draw(t, "age")
}

func perform(ctx context.Context, tx *sqldedup.Tx, steps []step, hooks *[]int64) (err error) {
	for _, s := range steps {
		switch s.Kind {
		case "add":
			tx.Add(contract.CounterIn(s.Table), s.N, s.Key)
		case "create":
			tx.Insert(sqldedup.Table{Name: s.Table, Columns: []string{"k", "n"}}, s.Key, s.N)
		case "row":
			contract.Buffer(tx, fmt.Sprint(s.N))
		case "order", "item":
			tx.Insert(sqldedup.Table{Name: s.Kind + "s", Columns: []string{"id"}}, s.N)
		case "node":
			tx.Insert(sqldedup.Table{Name: "nodes", Columns: []string{"id", "up"}}, s.N, s.Key)
		case "note":
			tx.Insert(sqldedup.Table{Name: "notes", Columns: []string{"k"}}, s.Key)
		case "hook":
			tx.AfterCommit(func() { *hooks = append(*hooks, s.N) })
		case "direct":
			err = contract.Write(ctx, tx, fmt.Sprint(s.N))
		case "prepared":
			stmt, err := tx.PrepareContext(ctx, "INSERT INTO effects (id) VALUES (?)")
			if err != nil {
				return err
			}
			contract.Buffer(tx, "prepared")
			if _, err := stmt.ExecContext(ctx, fmt.Sprint(s.N)); err != nil {
				return err
			}
		case "read":
			var n int64
			err = tx.QueryRowContext(ctx, "SELECT COALESCE(MAX(n), 0) FROM "+s.Table+" WHERE k = ?", s.Key).Scan(&n)
			contract.Buffer(tx, fmt.Sprint(n))
		case "savepoint":
			if tx.Savepoint(ctx, func() error { return perform(ctx, tx, s.Inner, hooks) }) != nil {
				contract.Buffer(tx, "undone")
			}
		case "fail":
			err = errors.New("the handler fails")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// model is the tables, the hooks that ran and the messages that failed.
type model struct {
	Effects, Orders, Items, Nodes, Notes []string
	Counters                             map[string]int64
	Hooks, Failed                        []int64
}

// attempt takes all of steps or none.
func (m *model) attempt(steps []step, undone *int) bool {
	before := *m
	before.Counters = maps.Clone(m.Counters)
	for _, s := range steps {
		if !m.take(s, undone) {
			*m = before
			return false
		}
	}
	return true
}

func (m *model) take(s step, undone *int) bool {
	key, text := fmt.Sprint(s.Table, s.Key), fmt.Sprint(s.N)
	old, exists := m.Counters[key]
	switch s.Kind {
	case "add", "create":
		n := old + s.N
		m.Counters[key] = n
		if exists && s.Table == "watched" {
			m.Effects = append(m.Effects, fmt.Sprint(n))
		}
		overflows, negative := (n > old) != (s.N > 0), n < 0 && (s.Table == "checked" || s.Table == "signless")
		return !overflows && !negative && (!exists || s.Kind == "add")
	case "row", "direct":
		m.Effects = append(m.Effects, text)
	case "prepared":
		m.Effects = append(m.Effects, "prepared", text)
	case "read":
		m.Effects = append(m.Effects, fmt.Sprint(old))
	case "order":
		m.Orders = append(m.Orders, text)
	case "item":
		m.Items = append(m.Items, text)
		return slices.Contains(m.Orders, text)
	case "node":
		m.Nodes = append(m.Nodes, text)
		return slices.Contains(m.Nodes, fmt.Sprint(s.Key))
	case "note":
		m.Notes = append(m.Notes, fmt.Sprint(s.Key))
		return exists
	case "hook":
		m.Hooks = append(m.Hooks, s.N)
	case "savepoint":
		if !m.attempt(s.Inner, undone) {
			m.Effects = append(m.Effects, "undone")
			*undone++
		}
	}
	return s.Kind != "fail"
}

func (m *model) read(t *rapid.T, f *contract.Fixture) {
	m.Effects, m.Orders, m.Items = f.Effects(), f.Rows("SELECT id FROM orders ORDER BY id"), f.Rows("SELECT id FROM items ORDER BY seq")
	m.Nodes, m.Notes = f.Rows("SELECT id FROM nodes ORDER BY id"), f.Rows("SELECT k FROM notes ORDER BY seq")
	for _, table := range counterTables() {
		for _, row := range f.Rows("SELECT k, n FROM " + table) {
			var k, n int64
			if _, err := fmt.Sscan(row, &k, &n); err != nil {
				t.Fatalf("row %q of %s: %v", row, table, err)
			}
			m.Counters[fmt.Sprint(table, k)] = n
		}
	}
}
