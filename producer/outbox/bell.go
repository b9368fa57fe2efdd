package outbox

import (
	"sync"

	"github.com/onceward/onceward/internal/wake"
)

// bells are those of this process's running relays. It is the package's only
// global: Enqueue is given nothing but a transaction, so it has no other way to
// reach them. A relay on another database is woken for nothing, and finds nothing.
var bells struct {
	sync.RWMutex
	all map[*bell]struct{}
}

// bell tells one relay of rows from its own process. Rings that the relay has
// not yet heard merge into one.
type bell struct {
	// committed is rung for rows that can be read now, and written for those
	// whose transaction will not say when it ends.
	committed, written wake.Signal
}

func newBell() *bell {
	b := &bell{committed: wake.NewSignal(), written: wake.NewSignal()}
	bells.Lock()
	defer bells.Unlock()
	if bells.all == nil {
		bells.all = map[*bell]struct{}{}
	}
	bells.all[b] = struct{}{}
	return b
}

func (b *bell) remove() {
	bells.Lock()
	defer bells.Unlock()
	delete(bells.all, b)
}

func ringCommitted() { ringAll(func(b *bell) wake.Signal { return b.committed }) }
func ringWritten()   { ringAll(func(b *bell) wake.Signal { return b.written }) }

func ringAll(which func(*bell) wake.Signal) {
	bells.RLock()
	defer bells.RUnlock()
	for b := range bells.all {
		which(b).Raise()
	}
}
