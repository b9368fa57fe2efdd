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

// watch shows progress until ctx ends, and fails if there is none for too long.
func (s *shop) watch(ctx context.Context) error {
	terminal := isTerminal(s.stderr)
	if terminal {
		defer fmt.Fprint(s.stderr, "\r\x1b[K")
	}
	redraw := time.NewTicker(redrawEvery)
	defer redraw.Stop()
	var last progress
	var mailed int64
	for movedAt := time.Now(); ; {
		now, changed := s.tickets.follow()
		line := fmt.Sprintf("%s of %s messages handled; leaders killed: %d, consumers crashed: %d",
			grouped(now.handled), grouped(now.planned), s.faults.kills.Load(), s.faults.consumers.count.Load())
		switch {
		case terminal:
			fmt.Fprint(s.stderr, "\r\x1b[K", line)
			changed = nil
		case now.step() > last.step():
			fmt.Fprintln(s.stderr, line)
		}
		if now != last || s.mailed.Load() != mailed {
			last, mailed, movedAt = now, s.mailed.Load(), time.Now()
		} else if time.Since(movedAt) > s.patience {
			return fmt.Errorf("no progress for %v, with %s of %s messages handled; last warning: %s",
				s.patience, grouped(now.handled), grouped(now.planned), s.warning.text())
		}
		select {
		case <-changed:
		case <-redraw.C:
		case <-ctx.Done():
			return nil
		}
	}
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
