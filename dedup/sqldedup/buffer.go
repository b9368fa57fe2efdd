package sqldedup

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/internal/deferred"
)

const (
	// maxBufferBytes is the most bytes that wait in a Tx. A value counts as its
	// length plus valueOverhead. Handler sends them between messages long before that.
	maxBufferBytes = 256 << 20

	valueOverhead = 32
)

// Table says where Tx.Insert puts a row. Names are quoted, so each is one
// identifier, and the table is in the connection's database.
type Table struct {
	Name    string
	Columns []string
}

// Counter says what Tx.Add changes. Its names are quoted as those of a Table.
type Counter struct {
	Table string
	// Key holds the columns of the table's primary key, or of a unique one.
	Key []string
	// Column holds the number.
	Column string
}

// Insert buffers a row with one value for each of table.Columns. Values are what
// ExecContext takes, and are copied.
//
// The rows of all messages in the transaction are sent together, before the next
// direct statement or the commit. If one is refused, its message fails with that
// error, whatever the handler returned, and the other messages are applied.
// Inside Savepoint, it is that call that fails. Buffering over 256 MiB fails in
// the same way, with dedup.ErrTooLarge.
func (t *Tx) Insert(table Table, values ...any) {
	t.queue(func(b *buffer) error { return b.add(b.target(table.Name, table.Columns, ""), values, 0) })
}

// Add buffers an increase by amount, which may be negative, of the counter in the
// row with this key. A missing row is created, and NULL counts as 0. It is sent,
// and fails, like a row of Insert.
//
// Amounts for one row are summed only where nobody could tell. A CHECK, a trigger
// or an unsigned column sees each of them, and an overflow is never hidden.
func (t *Tx) Add(counter Counter, amount int64, key ...any) {
	t.queue(func(b *buffer) error {
		if counter.Column == "" {
			return fmt.Errorf("the counter in table %q names no Column", counter.Table)
		}
		return b.add(b.target(counter.Table, counter.Key, counter.Column), key, amount)
	})
}

// deferring is a Tx as package outbox sees it.
type deferring struct{ *Tx }

// Defer buffers work, to be sent after the rows and counters.
func (t deferring) Defer(work deferred.Work) {
	t.queue(func(b *buffer) error {
		b.work = append(b.work, work)
		return nil
	})
}

func (t *Tx) queue(add func(*buffer) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mustBeOpen()
	if t.broken != nil {
		return
	}
	if t.buffer.writes == nil {
		if spare, ok := t.store.buffers.Get().(*buffer); ok {
			t.buffer.writes, t.buffer.values = spare.writes, spare.values
		}
	}
	if err := add(&t.buffer); err != nil {
		t.broken = fmt.Errorf("sqldedup: buffer a write: %w", err)
	} else if t.prepared {
		_ = t.flushLocked(t.lifetime) // the error stays in t.broken
	}
}

// buffer holds the writes that have not been sent, in the order they were made.
type buffer struct {
	targets []*target
	writes  []write
	// values backs those of writes.
	values []any
	size   int
	work   []deferred.Work
}

// target is a Table or a Counter.
type target struct {
	table string
	// columns are a Table's Columns or a Counter's Key.
	columns []string
	// counter is empty for a Table.
	counter string

	// count is the number of its writes.
	count int

	// These are set for the flush. grouped backs the writes of its groups.
	traits  traits
	open    *group
	grouped []write
}

// write is a row for a Table, or a key and an amount for a Counter.
type write struct {
	target *target
	values []any
	amount int64
}

func (b *buffer) target(table string, columns []string, counter string) *target {
	for _, t := range b.targets {
		if t.table == table && t.counter == counter && slices.Equal(t.columns, columns) {
			return t
		}
	}
	t := &target{table: table, columns: slices.Clone(columns), counter: counter}
	b.targets = append(b.targets, t)
	return t
}

func (b *buffer) add(to *target, values []any, amount int64) error {
	if len(values) != len(to.columns) || len(values) == 0 {
		return fmt.Errorf("table %q: got %d values for the columns %q", to.table, len(values), to.columns)
	}
	if cap(b.values)-len(b.values) < len(values) {
		// Earlier writes keep the old array, so nothing is copied.
		b.values = make([]any, 0, max(len(values), 2*cap(b.values), 16))
	}
	start := len(b.values)
	for i, value := range values {
		value, err := freeze(value)
		if err == nil && to.counter != "" && value == nil {
			err = errors.New("a counter's key cannot be NULL")
		}
		if err != nil {
			return fmt.Errorf("table %q, column %q: %w", to.table, to.columns[i], err)
		}
		b.values = append(b.values, value)
		b.size += valueSize(value)
	}
	b.writes = append(b.writes, write{to, b.values[start:], amount})
	to.count++
	return limits.CheckBytes("the buffer", b.size, maxBufferBytes)
}

// reset empties b, and keeps its memory.
func (b *buffer) reset() {
	clear(b.writes)
	clear(b.values)
	*b = buffer{writes: b.writes[:0], values: b.values[:0]}
}

// freeze returns value in a form that the handler can no longer change.
func freeze(value any) (any, error) {
	switch value.(type) {
	case string, int64, uint64: // the converter refuses a large uint64, and MySQL does not
		return value, nil
	}
	value, err := driver.DefaultParameterConverter.ConvertValue(value)
	if b, ok := value.([]byte); ok {
		if b == nil {
			return nil, err
		}
		return bytes.Clone(b), err
	}
	return value, err
}

func valueSize(value any) int {
	switch v := value.(type) {
	case string:
		return valueOverhead + len(v)
	case []byte:
		return valueOverhead + len(v)
	}
	return valueOverhead
}
