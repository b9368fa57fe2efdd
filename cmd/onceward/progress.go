package main

import (
	"fmt"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/printable"
)

const (
	redrawEvery = 500 * time.Millisecond // on a terminal
	reportEvery = 10 * time.Second       // anywhere else, as in a log
)

// startProgress reports status on w, which is standard error, until stop is called: on a terminal as one line that
// is redrawn and in the end erased, elsewhere as a line now and then. Work that ends soon shows nothing.
// status is called from another goroutine. stop may be repeated.
func startProgress(w io.Writer, status func() string) (stop func()) {
	terminal, every := isTerminal(w), reportEvery
	if terminal {
		every = redrawEvery
	}
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for width := 0; ; {
			select {
			case <-stopped:
				if width > 0 {
					fmt.Fprintf(w, "\r%*s\r", width, "")
				}
				return
			case <-ticker.C:
			}
			if line := printable.Text(status()); terminal {
				width = max(width, utf8.RuneCountInString(line))
				fmt.Fprintf(w, "\r%-*s", width, line)
			} else {
				fmt.Fprintln(w, line)
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
}
