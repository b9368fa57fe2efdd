package replica

import (
	"slices"
	"sync/atomic"
)

// Watcher receives a value when a partition that was read with it has news. A nil one never does.
type Watcher chan struct{}

// NewWatcher returns a Watcher that remembers one wake-up.
func NewWatcher() Watcher { return make(Watcher, 1) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

type watchers struct {
	list []Watcher
	// wakes may be read without the partition's lock.
	wakes atomic.Uint64
}

func (ws *watchers) add(w Watcher) {
	if w != nil && !slices.Contains(ws.list, w) {
		ws.list = append(ws.list, w)
	}
}

func (ws *watchers) remove(w Watcher) {
	if i := slices.Index(ws.list, w); i >= 0 {
		ws.list = slices.Delete(ws.list, i, i+1)
	}
}

func (ws *watchers) wake() {
	ws.wakes.Add(1)
	for _, w := range ws.list {
		signal(w)
	}
}
