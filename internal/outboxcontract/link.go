package outboxcontract

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"sync"
)

// errCut is what a statement gets from a Link that is down.
var errCut = errors.New("the link to the database is cut")

// Link sees every statement of one pool, and can make some fail.
type Link struct {
	// Before, if set before the relay starts, is called ahead of each statement.
	Before func(statement string)

	mu      sync.Mutex
	seen    []string
	cut     bool
	prefix  string
	refused int
}

// Cut fails each statement that begins with prefix, until Mend.
func (l *Link) Cut(prefix string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut, l.prefix = true, prefix
}

// Mend ends a Cut.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}

// Refused counts the statements that failed for a Cut.
func (l *Link) Refused() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused
}

// Seen returns the beginnings of the statements so far that contain part.
func (l *Link) Seen(part string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.seen), func(s string) bool { return !strings.Contains(s, part) })
}

func (l *Link) admit(statement string) error {
	if l.Before != nil {
		l.Before(statement)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A transaction does not keep its locks when its link or its process is lost.
	if l.cut && strings.HasPrefix(statement, l.prefix) && statement != "ROLLBACK" {
		l.refused++
		return errCut
	}
	l.seen = append(l.seen, strings.Clone(statement[:min(len(statement), 100)]))
	return nil
}

type connector struct {
	link   *Link
	driver driver.Driver
	dsn    string
}

func (c connector) Driver() driver.Driver { return c.driver }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.dsn)
	if err != nil {
		return nil, err
	}
	return linkedConn{conn.(fullConn), c.link}, nil
}

// fullConn is what both drivers' connections can do.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
}

type linkedConn struct {
	fullConn
	link *Link
}

func (c linkedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.link.admit(query); err != nil {
		return nil, err
	}
	return c.fullConn.ExecContext(ctx, query, args)
}

func (c linkedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.link.admit(query); err != nil {
		return nil, err
	}
	return c.fullConn.QueryContext(ctx, query, args)
}
