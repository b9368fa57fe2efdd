package sqlcontract

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func bufferTests() []test {
	return []test{
		{"HandlerReadsItsBufferedWrites", once(handlerReadsItsBufferedWrites)},
		{"RefusedRowIsBlamedOnItsMessage", bothHandlers(refusedRowIsBlamedOnItsMessage)},
		{"MergingBreaksNoForeignKey", bothHandlers(mergingBreaksNoForeignKey)},
		{"LaterParentSatisfiesNoForeignKey", bothHandlers(laterParentSatisfiesNoForeignKey)},
		{"AmountNeverGoesToAnotherRow", once(amountNeverGoesToAnotherRow)},
		{"BufferedValuesAreCopied", once(bufferedValuesAreCopied)},
		{"LargeBuffersAreSplit", once(largeBuffersAreSplit)},
		{"NamesStayText", once(namesStayText)},
		{"BadBufferedWritesFailByName", once(badBufferedWritesFailByName)},
		{"CountersWorkOnAnyTable", once(countersWorkOnAnyTable)},
		{"FirstSpellingOfAKeyStands", once(firstSpellingOfAKeyStands)},
		{"BufferingAfterTheHandlerPanics", once(bufferingAfterTheHandlerPanics)},
	}
}

// Buffer is Write through the buffer.
func Buffer(tx *sqldedup.Tx, id any) {
	tx.Insert(sqldedup.Table{Name: "effects", Columns: []string{"id"}}, id)
}

// RecordBuffered is Record through the buffer.
func RecordBuffered(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	Buffer(tx, m.ID())
	return nil
}

// CounterIn is column n of table, whose key is k.
func CounterIn(table string) sqldedup.Counter {
	return sqldedup.Counter{Table: table, Key: []string{"k"}, Column: "n"}
}

func handlerReadsItsBufferedWrites(t *testing.T, f *Fixture) {
	const count = "SELECT COUNT(*) FROM effects"
	Must(t, f.Transact(func(ctx context.Context, tx *sqldedup.Tx) error {
		var seen [3]int
		Buffer(tx, "a")
		Must(t, Write(ctx, tx, "b"))
		Buffer(tx, "c")
		Must(t, tx.QueryRowContext(ctx, count).Scan(&seen[0]))
		Buffer(tx, "d")
		rows, err := tx.QueryContext(ctx, count)
		Must(t, err)
		for rows.Next() {
			Must(t, rows.Scan(&seen[1]))
			Buffer(tx, "e")
		}
		Must(t, rows.Err())
		stmt, err := tx.PrepareContext(ctx, count)
		Must(t, err)
		Buffer(tx, "f")
		Must(t, stmt.QueryRowContext(ctx).Scan(&seen[2]))
		Equal(t, "rows seen", seen, [3]int{3, 4, 6})
		return nil
	}))
	f.WantEffects("a b c d e f")
}

func refusedRowIsBlamedOnItsMessage(t *testing.T, f *Fixture) {
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		switch m.ID() {
		case "b1":
			Buffer(tx, nil)
		case "c1": // It meets the error of b1's row, and hides it.
			_ = Record(ctx, tx, m)
		default:
			Buffer(tx, m.ID())
		}
		return nil
	})
	run := Messages("a1 a1 a2 b1 a3 c1 a4")
	done, err := Handle(t.Context(), h, run)
	if done != 3 || errors.Is(err, dedup.ErrUnavailable) || !strings.Contains(fmt.Sprint(err), `table "effects"`) {
		t.Fatalf("got %d done and %v, want b1 blamed", done, err)
	}
	Deliver(t, h, run[4:])
	f.WantEffects("a1 a2 a3 c1 a4")
}

// In first-use order, every line would precede its order.
func mergingBreaksNoForeignKey(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE orders (id INT PRIMARY KEY)")
	f.Exec("CREATE TABLE items (of_order INT, FOREIGN KEY (of_order) REFERENCES orders (id))")
	f.Exec("INSERT INTO orders VALUES (0)")
	orders, items := sqldedup.Table{Name: "orders", Columns: []string{"id"}}, sqldedup.Table{Name: "items", Columns: []string{"of_order"}}
	write := func(tx *sqldedup.Tx, n int64) {
		tx.Insert(items, n)
		tx.Insert(orders, n+1)
		tx.Insert(items, n+1)
	}
	Deliver(t, f.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		write(tx, m.Offset)
		return nil
	}), Messages("a1 a2 a3"))
	Must(t, f.Transact(func(ctx context.Context, tx *sqldedup.Tx) error {
		Must(t, tx.Savepoint(ctx, func() error { write(tx, 3); return nil }))
		return nil
	}))
	Equal(t, "items", f.Rows("SELECT of_order FROM items ORDER BY 1"), strings.Fields("0 1 1 2 2 3 3 4"))
}

func laterParentSatisfiesNoForeignKey(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE parents (k INT PRIMARY KEY, n INT)")
	f.Exec("CREATE TABLE children (k INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES parents (k))")
	f.Exec("CREATE TABLE tree (k INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES tree (k))")
	row := func(table string, k int, n any) func(*sqldedup.Tx) {
		return func(tx *sqldedup.Tx) { tx.Insert(sqldedup.Table{Name: table, Columns: []string{"k", "n"}}, k, n) }
	}
	add := func(table string, k int) func(*sqldedup.Tx) {
		return func(tx *sqldedup.Tx) { tx.Add(CounterIn(table), 1, k) }
	}
	// The second write of each lacks its parent.
	for i, writes := range [][]func(*sqldedup.Tx){
		{row("parents", 1, 0), row("children", 1, 2), row("parents", 2, 0)},
		{add("parents", 3), row("children", 1, 4), add("parents", 4)},
		{row("tree", 1, nil), row("tree", 2, 3), row("tree", 3, nil)},
		{add("children", 2), add("children", 2), add("children", 2)},
	} {
		h := f.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			writes[m.Offset](tx)
			return nil
		})
		done, err := Handle(t.Context(), h, Messages(fmt.Sprintf("a%d b%[1]d c%[1]d", i)))
		if done != 1 || !strings.Contains(strings.ToLower(fmt.Sprint(err)), "foreign key") {
			t.Errorf("case %d: got %d done and %v, want the second message refused", i, done, err)
		}
	}
}

// MySQL's upsert takes a clash on any unique key for the row that was meant.
func amountNeverGoesToAnotherRow(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE accounts (k INT PRIMARY KEY, n INT, email VARCHAR(9) NOT NULL DEFAULT '' UNIQUE)")
	credit := func(account int) error {
		return f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
			tx.Add(CounterIn("accounts"), 10, account)
			return nil
		})
	}
	Must(t, credit(1))
	Must(t, credit(1))
	if err := credit(2); !strings.Contains(strings.ToLower(fmt.Sprint(err)), "unique") {
		t.Errorf("got %v, want the new row refused", err)
	}
	Equal(t, "accounts", f.Rows("SELECT k, n FROM accounts"), []string{"1 20"})
}

func bufferedValuesAreCopied(t *testing.T, f *Fixture) {
	Must(t, f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
		raw, text, valuer := []byte("raw"), "text", &sql.NullString{String: "valuer", Valid: true}
		for _, value := range []any{raw, &text, valuer} {
			Buffer(tx, value)
		}
		raw[0], text, valuer.String = 'p', "later", "later"
		return nil
	}))
	f.WantEffects("raw text valuer")
}

// There are more values than either database takes in a statement, and more bytes than MariaDB does.
func largeBuffersAreSplit(t *testing.T, f *Fixture) {
	const small, large, size = 23_000, 300, 60_000
	f.Exec("CREATE TABLE wide (a INT, b INT, c BLOB)")
	wide := sqldedup.Table{Name: "wide", Columns: []string{"a", "b", "c"}}
	Must(t, f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
		for i := range small {
			tx.Insert(wide, i, 1, nil)
		}
		for range large {
			tx.Insert(wide, 0, 1, make([]byte, size))
		}
		return nil
	}))
	Equal(t, "sums", f.Rows("SELECT SUM(a), SUM(b), SUM(LENGTH(c)) FROM wide"),
		[]string{fmt.Sprint(small*(small-1)/2, small+large, large*size)})
}

func namesStayText(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE `a``; b'?` (`order` INT PRIMARY KEY, `x\", ?` BIGINT, `y) -- z` INT)")
	const table = "a`; b'?"
	Must(t, f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
		tx.Insert(sqldedup.Table{Name: table, Columns: []string{"order", "y) -- z"}}, 1, 2)
		tx.Add(sqldedup.Counter{Table: table, Key: []string{"order"}, Column: `x", ?`}, 3, 1)
		Buffer(tx, `'); DELETE FROM effects; -- \?`)
		return nil
	}))
	Equal(t, "rows", f.Rows("SELECT * FROM `a``; b'?`"), []string{"1 3 2"})
	Equal(t, "effects", f.Effects(), []string{`'); DELETE FROM effects; -- \?`})
}

func badBufferedWritesFailByName(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE keyless (k INT, n INT)")
	f.Exec("CREATE TABLE plain (k INT PRIMARY KEY, n BIGINT)")
	huge := strings.Repeat("x", 1<<20)
	for mention, write := range map[string]func(*sqldedup.Tx){
		"got 2 values":     func(tx *sqldedup.Tx) { tx.Add(CounterIn("plain"), 1, 1, 2) },
		"got 0 values":     func(tx *sqldedup.Tx) { tx.Insert(sqldedup.Table{Name: "plain"}) },
		"names no Column":  func(tx *sqldedup.Tx) { tx.Add(sqldedup.Counter{Table: "plain", Key: []string{"k"}}, 1, 1) },
		"cannot be NULL":   func(tx *sqldedup.Tx) { tx.Add(CounterIn("plain"), 1, nil) },
		"unsupported type": func(tx *sqldedup.Tx) { Buffer(tx, struct{}{}) },
		"is neither":       func(tx *sqldedup.Tx) { tx.Add(CounterIn("keyless"), 1, 1) },
		`table "missing"`:  func(tx *sqldedup.Tx) { tx.Add(CounterIn("missing"), 1, 1) },
		"zero byte":        func(tx *sqldedup.Tx) { tx.Add(CounterIn("plain\x00"), 1, 1) },
		`table "plain"`: func(tx *sqldedup.Tx) {
			for _, amount := range []int64{math.MaxInt64, 1, -2} {
				tx.Add(CounterIn("plain"), amount, 1)
			}
		},
		"the buffer is too large": func(tx *sqldedup.Tx) {
			for range 256 << 20 / len(huge) {
				Buffer(tx, huge)
			}
		},
	} {
		err := f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
			Buffer(tx, "good")
			write(tx)
			return nil
		})
		if !strings.Contains(fmt.Sprint(err), mention) || errors.Is(err, dedup.ErrUnavailable) {
			t.Errorf("got %v, want the handler blamed with %q", err, mention)
		}
	}
	f.WantEffects("")
}

func countersWorkOnAnyTable(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE named (k INT PRIMARY KEY, n INT, name VARCHAR(9) NOT NULL)")
	f.Exec("INSERT INTO named VALUES (1, NULL, 'kept')")
	f.Exec("CREATE TABLE paired (seq " + f.database.Serial + ", a INT, b VARCHAR(9), n DECIMAL(9), m INT, UNIQUE (a, b))")
	Must(t, f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
		for _, amount := range []int64{5, 0, -7} {
			tx.Add(CounterIn("named"), amount, 1)
			tx.Add(sqldedup.Counter{Table: "paired", Key: []string{"B", "a"}, Column: "N"}, amount, "x", 1)
			tx.Add(sqldedup.Counter{Table: "paired", Key: []string{"a", "b"}, Column: "m"}, 1, 1, "x")
		}
		return nil
	}))
	Equal(t, "named", f.Rows("SELECT k, n, name FROM named"), []string{"1 -2 kept"})
	Equal(t, "paired", f.Rows("SELECT a, b, n, m FROM paired"), []string{"1 x -2 3"})
}

func firstSpellingOfAKeyStands(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE codes (k VARCHAR(9) COLLATE " + f.database.NoCase + " PRIMARY KEY, n INT)")
	Must(t, f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
		for code := range strings.FieldsSeq("85123a 85123A B b 85123a") {
			tx.Add(CounterIn("codes"), 1, code)
		}
		return nil
	}))
	Equal(t, "codes", f.Rows("SELECT k, n FROM codes ORDER BY k"), []string{"85123a 3", "B 2"})
}

// Nothing else would tell the caller that the row is lost.
func bufferingAfterTheHandlerPanics(t *testing.T, f *Fixture) {
	var kept *sqldedup.Tx
	Must(t, f.Transact(func(_ context.Context, tx *sqldedup.Tx) error {
		kept = tx
		return nil
	}))
	defer func() { Equal(t, "panic", recover(), "sqldedup: Tx is used after its handler returned") }()
	Buffer(kept, "late")
}
