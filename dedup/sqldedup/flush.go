package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// A statement ends before it would pass statementBytes of values, which is
	// an eighth of the least max_allowed_packet that the store accepts.
	statementBytes = 1 << 20
	// Handler sends the buffer between messages once it has spillBytes bytes.
	spillBytes = 8 << 20
)

func (t *Tx) flush(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.flushLocked(ctx)
}

// spill is flush for a buffer that has grown large.
func (t *Tx) spill(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer.size < spillBytes {
		return t.broken
	}
	return t.flushLocked(ctx)
}

func (t *Tx) flushLocked(ctx context.Context) error {
	if b := &t.buffer; t.broken == nil && len(b.writes)+len(b.work) > 0 {
		if err := t.send(ctx, b); err != nil {
			t.broken = fmt.Errorf("sqldedup: buffered write: %w", err)
		}
		b.reset()
	}
	return t.broken
}

func (t *Tx) send(ctx context.Context, b *buffer) (err error) {
	if err := t.findTraits(ctx, b.targets); err != nil {
		return err
	}
	// An error inside a savepoint goes to the handler, so it must be a true one.
	groups, reordered := merge(b.targets, b.writes, t.terms.inOrder || t.savepoints > 0)
	t.reordered = t.reordered || reordered
	for _, g := range groups {
		switch to := g.target; {
		case to.counter == "":
			err = t.insertRows(ctx, to, g.writes)
		case to.traits.sumLimit > 0:
			err = t.insertRows(ctx, to, sum(g.writes, to.traits))
		default:
			err = t.addSingly(ctx, to, g.writes)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", g.target.table, err)
		}
	}
	if len(b.work) > 0 {
		return b.work[0].Flush(ctx, &t.direct, b.work)
	}
	return nil
}

// insertRows sends writes in their order, many to a statement. For a counter, a
// row that exists is added to.
func (t *Tx) insertRows(ctx context.Context, to *target, writes []write) error {
	columns, ending := quoteAll(to.columns, ","), ""
	width := len(to.columns)
	if to.counter != "" {
		ending = t.store.dialect.orAdd(columns, sqlrow.Quote(to.counter))
		columns, width = columns+","+sqlrow.Quote(to.counter), width+1
	}
	row := "(?" + strings.Repeat(",?", width-1) + ")"
	most := max(1, t.store.dialect.statementValues/width)
	if to.traits.recursive {
		most = 1 // SQLite checks foreign keys only at the end of a statement
	}
	args := make([]any, 0, width*min(most, len(writes)))
	for len(writes) > 0 {
		rows, size := 0, 0
		for args = args[:0]; rows < min(most, len(writes)); rows++ {
			w := writes[rows]
			for _, value := range w.values {
				size += valueSize(value)
			}
			if rows > 0 && size > statementBytes {
				break
			}
			if args = append(args, w.values...); to.counter != "" {
				args = append(args, w.amount)
			}
		}
		query := "INSERT INTO " + sqlrow.Quote(to.table) + " (" + columns + ") VALUES " + row + strings.Repeat(","+row, rows-1) + ending
		// Other lengths seldom come again, and would crowd out the handler's statements.
		if _, err := t.direct.exec(ctx, query, rows == 1 || rows == most, args); err != nil {
			return err
		}
		writes = writes[rows:]
	}
	return nil
}

// addSingly changes a counter step by step. It inserts only if the row is missing,
// because the database judges the row of an INSERT even if it then updates
// another: a CHECK against negative stock would refuse every sale.
func (t *Tx) addSingly(ctx context.Context, to *target, writes []write) (err error) {
	where := " WHERE " + quoteAll(to.columns, " = ? AND ") + " = ?"
	find := "SELECT 1 FROM " + sqlrow.Quote(to.table) + where + t.store.dialect.forUpdate
	update := "UPDATE " + sqlrow.Quote(to.table) + " SET " + t.store.dialect.add(sqlrow.Quote(to.counter)) + where
	for i, w := range writes {
		// MySQL counts the rows that changed, and in these cases one that exists may not.
		mayNotChange := w.amount == 0 || to.traits.triggers
		found := true
		if mayNotChange {
			if found, err = t.exists(ctx, find, w.values); err != nil {
				return err
			}
		}
		if found {
			changed, err := affected(t.direct.ExecContext(ctx, update, append([]any{w.amount}, w.values...)...))
			if err != nil {
				return err
			}
			found = mayNotChange || changed > 0
		}
		if !found {
			if err := t.createCounter(ctx, find, writes[i:i+1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// createCounter sends one write whose row the query find did not find. It is an
// upsert, since another transaction may be creating the row too.
func (t *Tx) createCounter(ctx context.Context, find string, one []write) error {
	w := one[0]
	if err := t.insertRows(ctx, w.target, one); err != nil || !w.target.traits.rivalKey {
		return err
	}
	created, err := t.exists(ctx, find, w.values)
	if err == nil && !created {
		return errors.New("the counter's row cannot be created, as it would repeat another row's value in a unique key")
	}
	return err
}

func (t *Tx) exists(ctx context.Context, query string, args []any) (bool, error) {
	err := t.direct.QueryRowContext(ctx, query, args...).Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

func quoteAll(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqlrow.Quote(name)
	}
	return strings.Join(quoted, separator)
}
