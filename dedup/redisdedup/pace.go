package redisdedup

import (
	"sync/atomic"
	"time"
)

const (
	// A run has as many messages as take workPerWait times the wait for their
	// locks. More would save little, and keep messages from idle workers.
	workPerWait = 16
	// aimedRun caps that, to fit between two syncs of appendfsync everysec.
	aimedRun = 750 * time.Millisecond
	// growth limits how far one run, whose messages may have been quick by chance, is believed.
	growth = 8
	// A run starts no further message after longestRun, or with over maxTrailBytes
	// of commands that it may have to send again.
	longestRun    = time.Second
	maxTrailBytes = 1 << 20

	// Workers that wait for Redis share its syncs, and burden nothing else. So there
	// are as many as keep usualCalls of them in the user's function, up to mostWorkers.
	usualCalls, mostWorkers = 64, 256
)

// pacer chooses how many messages share their waits for Redis, and how many runs
// go on at once. Its zero value says one, and leaves the rest to the consumer.
type pacer struct{ run, workers atomic.Int64 }

func (p *pacer) size() int { return int(max(p.run.Load(), 1)) }

// learn takes what came of a run. Of two calls at once either may count.
func (p *pacer) learn(offered int, made progress) {
	// The locks of messages that were not reached were taken for nothing.
	next := p.size() / 2
	if made.settled == offered {
		fits := min(workPerWait*made.waited, aimedRun) * time.Duration(offered) / max(made.worked, 1)
		next = int(min(int64(fits), int64(growth*p.size()), maxCallIDs))
	}
	p.run.Store(int64(next))
	// Duplicates call nothing, and tell nothing of the messages after them.
	if made.called > 0 {
		p.workers.Store(int64(min(usualCalls*((made.waited+made.worked)/made.called), mostWorkers)))
	}
}
