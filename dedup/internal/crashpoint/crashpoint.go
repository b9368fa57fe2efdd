// Package crashpoint lets deduptest stop a store at the places where a fault can
// matter, though neither imports the other.
package crashpoint

import (
	"context"
	"database/sql"
	"errors"
)

// Kind is a sort of place.
type Kind int

// The places, in the order in which a message passes them.
const (
	// Begin comes before a transaction, with no connection held.
	Begin Kind = iota
	// Call and Called come before and after a function that may act outside the store.
	Call
	Called
	// Statement comes before one of the handler's, direct or buffered.
	Statement
	// Commit and Committed come before and after the step that makes the work last.
	Commit
	Committed
)

// Point is a place that a store has reached.
type Point struct {
	Kind Kind
	// Query is the text of a Statement.
	Query string
	// DB is the store's database, at Begin. It is MySQL or MariaDB unless SQLite is true.
	DB     *sql.DB
	SQLite bool
	// Expire ends the locks that the worker holds, as a long pause would. It is nil
	// if they last for as long as the worker does.
	Expire func()
}

// ErrInjected is the failure that a Hook asks for. From a Statement, a store takes
// it for a lock wait time-out, which undoes that statement alone.
var ErrInjected = errors.New("a failure injected by deduptest")

// Hook is told of each Point, in the goroutine that reached it. It may block, or end
// that goroutine. If it returns true, a Statement or a Commit fails with no effect,
// and at Committed the answer is lost. Elsewhere its result means nothing.
type Hook func(Point) (fail bool)

// Reach calls h, unless it is nil, as it is outside a test.
func (h Hook) Reach(p Point) (fail bool) { return h != nil && h(p) }

type key struct{}

// With returns a context under which the stores call h.
func With(ctx context.Context, h Hook) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns the Hook of ctx, or nil.
func From(ctx context.Context) Hook {
	h, _ := ctx.Value(key{}).(Hook)
	return h
}
