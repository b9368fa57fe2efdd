package replica

import "slices"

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

type watchers []Watcher

func (ws *watchers) add(w Watcher) {
	if w != nil && !slices.Contains(*ws, w) {
		*ws = append(*ws, w)
	}
}

func (ws *watchers) remove(w Watcher) {
	if i := slices.Index(*ws, w); i >= 0 {
		*ws = slices.Delete(*ws, i, i+1)
	}
}

func (ws watchers) wake() {
	for _, w := range ws {
		signal(w)
	}
}
