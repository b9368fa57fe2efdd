package sqldedup

import (
	"sync"
	"time"

	"github.com/onceward/onceward/consumer"
)

const (
	// maxWorkers is the most transactions that a handler asks to run at once.
	maxWorkers = 64
	firstRun   = 64
	// A call that takes over stallTime stops counting as a worker, so that one
	// stuck message does not hold up every other key.
	stallTime = time.Second
)

// pacer chooses how many messages share a transaction and how many transactions
// run at once. Handlers that wait need many short ones; handlers that write the
// same rows need few long ones. It is told the time, and does no I/O.
type pacer struct {
	maxRun int
	txTime time.Duration

	mu      sync.Mutex
	run     int
	workers climber
	// calls holds the start of each call in progress.
	calls    map[int]time.Time
	lastCall int
	// lastEvent is when a call last began or ended.
	lastEvent time.Time
}

func newPacer(maxRun, workers int, txTime time.Duration) *pacer {
	return &pacer{
		maxRun: maxRun, txTime: txTime, run: min(firstRun, maxRun),
		workers: newClimber(workers), calls: make(map[int]time.Time),
	}
}

func (p *pacer) pace(now time.Time) consumer.Pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	workers := p.workers.now
	for _, start := range p.calls {
		if now.Sub(start) > stallTime {
			workers++
		}
	}
	return consumer.Pace{Run: p.run, Workers: min(workers, p.workers.most)}
}

// begin returns the number by which to tell end of this call.
func (p *pacer) begin(now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance(now)
	p.lastCall++
	p.calls[p.lastCall] = now
	return p.lastCall
}

func (p *pacer) end(now time.Time, call, done int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance(now)
	took := now.Sub(p.calls[call])
	delete(p.calls, call)
	p.workers.finish(done, took)
}

// advance counts only time in which there was work, so that idleness is not taken for slowness.
func (p *pacer) advance(now time.Time) {
	if now.After(p.lastEvent) {
		p.workers.spend(now.Sub(p.lastEvent), len(p.calls))
		p.lastEvent = now
	}
}

// measure notes how long the user's function took for so many messages. The
// store's own statements are left out: they argue for longer runs, not shorter.
func (p *pacer) measure(messages int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fits := int(min(int64(p.maxRun), int64(messages)*int64(p.txTime)/max(1, int64(took))))
	switch {
	case took > p.txTime:
		p.run = max(1, min(p.run, fits))
	case fits > p.run:
		p.run = min(fits, p.run+p.run/4+1)
	}
}

// stumble notes that a failure cost a transaction.
func (p *pacer) stumble() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.run = max(1, p.run/2)
}

// collide notes that a transaction had to run again, as after a deadlock. With
// one worker the rival is another process, and only shorter runs can help.
func (p *pacer) collide(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance(now)
	if len(p.calls) <= 1 {
		p.run = max(1, p.run/4)
	}
	p.workers.collide()
}
