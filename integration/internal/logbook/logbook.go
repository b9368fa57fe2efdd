// Package logbook keeps what the code under test logs, for the test to search.
package logbook

import (
	"log/slog"
	"strings"
	"sync"
)

// Book is empty as a zero value, and safe for concurrent use.
type Book struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger writes the records from level up to the book, in slog's text form.
func (b *Book) Logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: level}))
}

func (b *Book) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *Book) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Count is how often text has been logged.
func (b *Book) Count(text string) int { return strings.Count(b.String(), text) }

// Has reports whether text has been logged.
func (b *Book) Has(text string) bool { return b.Count(text) > 0 }
