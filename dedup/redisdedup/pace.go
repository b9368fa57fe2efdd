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
)

// pacer chooses how many messages share their waits for Redis. Its zero value says one.
type pacer struct{ run atomic.Int64 }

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
}
