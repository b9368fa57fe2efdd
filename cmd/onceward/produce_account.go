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
	unsent, inDoubt []lineRange // that failed: as many as the producer's buffer held
	doubtLacksID    bool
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
func (a *account) settle(line int, hasID bool, err error) (first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting, a.silentSince = a.waiting-1, time.Now(); err == nil {
		a.stored++
		return false
	}
	if errors.Is(err, producer.ErrOutcomeUnknown) {
		a.inDoubt, a.doubtLacksID = append(a.inDoubt, lineRange{line, line}), a.doubtLacksID || !hasID
	} else {
		a.unsent = append(a.unsent, lineRange{line, line})
	}
	return len(a.unsent)+len(a.inDoubt) == 1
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
	unsent := linesIn(slices.Concat(a.unsent, unread.from(a.lastTaken+1))...)
	if len(unsent)+len(a.inDoubt) == 0 {
		return nil
	}
	return fmt.Errorf("%w\nStored %s%s", errors.Join(a.causes...), counted(a.stored, "message"), a.advice(unsent))
}

// advice offers to send a line that may be stored only if it has an id.
func (a *account) advice(unsent lineSet) string {
	if len(a.inDoubt) == 0 {
		return ". To send the rest, and nothing twice, give the same input and --lines " + unsent.argument()
	}
	doubt := fmt.Sprintf(", and perhaps %d more, from the lines %s\n", len(a.inDoubt), linesIn(a.inDoubt...).argument())
	if !a.doubtLacksID {
		return doubt + "A dedup store knows a second copy of those by its id. To send them and the rest, give the same input and flags, and --lines " +
			linesIn(slices.Concat(unsent, a.inDoubt)...).argument()
	}
	doubt += `Not all of those have an id, so a second copy may be handled twice; --id-field or --id-prefix prevents that, from the first run on.
Once the cluster is back, look for them with "onceward consume", and give the same input and --lines for those that are missing`
	if len(unsent) == 0 {
		return doubt
	}
	return doubt + ", together with the lines that surely are: " + unsent.argument()
}
