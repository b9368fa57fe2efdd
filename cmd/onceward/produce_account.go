package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/producer"
)

// account knows what has become of each line. It is safe for concurrent use.
type account struct {
	mu              sync.Mutex
	stored, waiting int
	lastTaken       int
	silentSince     time.Time   // of the last result, or of the line that ended an idle spell
	failed, inDoubt []lineRange // as many as the producer's buffer held; those in doubt are in both
	causes          []error
}

// take counts a line that is given to the producer, and that settle will hear of.
func (a *account) take(line int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting++; a.waiting == 1 {
		a.silentSince = time.Now()
	}
	a.lastTaken = line
}

// settle reports whether line is the first to fail.
func (a *account) settle(line int, err error) (first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting, a.silentSince = a.waiting-1, time.Now(); err == nil {
		a.stored++
		return false
	}
	if a.failed = append(a.failed, lineRange{line, line}); errors.Is(err, producer.ErrOutcomeUnknown) {
		a.inDoubt = append(a.inDoubt, lineRange{line, line})
	}
	return len(a.failed) == 1
}

// blame notes a reason why the work is incomplete.
func (a *account) blame(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.causes = append(a.causes, cause)
}

// silence returns for how long lines have waited while none had a result.
func (a *account) silence() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == 0 {
		return 0
	}
	return time.Since(a.silentSince)
}

func (a *account) status() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return fmt.Sprintf("stored %s, waiting for %d", counted(a.stored, "message"), a.waiting)
}

// outcome is nil if all is stored, and else says how to send just the rest. unread is
// the lines that were wanted, or nil if the input was taken to its end. No line may be waiting.
func (a *account) outcome(unread lineSet) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	rest := linesIn(slices.Concat(a.failed, unread.from(a.lastTaken+1))...)
	if len(rest) == 0 {
		return nil
	}
	advice := fmt.Sprintf("Stored %s. To send the rest, and nothing twice, give the same input and --lines %s", counted(a.stored, "message"), rest.argument())
	if len(a.inDoubt) > 0 {
		advice = fmt.Sprintf("Stored %s, and perhaps %d more, from the lines %s\nTo send those again, which only their ids make harmless, and the rest, give the same input and --lines %s",
			counted(a.stored, "message"), len(a.inDoubt), linesIn(a.inDoubt...).argument(), rest.argument())
	}
	return fmt.Errorf("%w\n%s", errors.Join(a.causes...), advice)
}
