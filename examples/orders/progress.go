package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	redrawEvery = 100 * time.Millisecond
	// loggedSteps is the most progress lines when they cannot overwrite one another.
	loggedSteps = 5
)

// showProgress returns nil when ctx ends.
func (s *shop) showProgress(ctx context.Context) error {
	terminal := isTerminal(s.stderr)
	if terminal {
		defer fmt.Fprint(s.stderr, "\r\x1b[K")
	}
	redraw := time.NewTicker(redrawEvery)
	defer redraw.Stop()
	for last := 0; ; {
		now, changed := s.tickets.follow()
		line := fmt.Sprintf("%v; leaders killed: %d, consumers crashed: %d", now, s.faults.kills.Load(), s.faults.consumers.count.Load())
		switch {
		case terminal:
			fmt.Fprint(s.stderr, "\r\x1b[K", line)
			changed = nil
		case now.step() > last:
			fmt.Fprintln(s.stderr, line)
		}
		last = now.step()
		select {
		case <-changed:
		case <-redraw.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// failOnStall returns nil when ctx ends, or an error once nothing has moved for too long.
func (s *shop) failOnStall(ctx context.Context, standing func() string) error {
	moved, movedAt := s.moved.Load(), time.Now()
	for pause(ctx, redrawEvery) {
		if now := s.moved.Load(); now != moved {
			moved, movedAt = now, time.Now()
		} else if time.Since(movedAt) > s.patience {
			return fmt.Errorf("no progress for %v, with %s; last warning: %s", s.patience, standing(), s.warning.text())
		}
	}
	return nil
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (p progress) String() string {
	return fmt.Sprintf("%s of %s messages handled", grouped(p.handled), grouped(p.planned))
}

func (p progress) step() int { return p.handled * loggedSteps / max(p.planned, 1) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// lastLine is a log that keeps only its latest entry.
type lastLine struct {
	mu   sync.Mutex
	line string
}

// Write implements io.Writer.
func (l *lastLine) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.line = strings.TrimSpace(string(line))
	return len(line), nil
}

func (l *lastLine) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.line == "" {
		return "none"
	}
	return l.line
}
