package outbox

import "sync"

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
	committed, written chan struct{}
}

func newBell() *bell {
	b := &bell{committed: make(chan struct{}, 1), written: make(chan struct{}, 1)}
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

func ringCommitted() { ringAll(func(b *bell) chan struct{} { return b.committed }) }
func ringWritten()   { ringAll(func(b *bell) chan struct{} { return b.written }) }

func ringAll(which func(*bell) chan struct{}) {
	bells.RLock()
	defer bells.RUnlock()
	for b := range bells.all {
		ring(which(b))
	}
}

func ring(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
