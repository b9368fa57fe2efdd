package sqldedup

import (
	"cmp"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer"
)

const (
	// A handler may ask to run usualWorkers transactions at once, which leaves room
	// for several processes under MySQL's default of 151 connections. Where the
	// server takes more, it may have one in connectionShare, up to maxWorkers. See also room.
	usualWorkers    = 32
	connectionShare = 8
	maxWorkers      = 256

	firstRun = 64
	// growth is how many times as long as the last a run may be.
	growth = 4
	// To occupy all workers, a run may be cut to one in shortestShare of its length.
	shortestShare = 4
	// When every call has taken over stallTime one more may start, so that a
	// stuck message does not hold up the other keys.
	stallTime = time.Second
)

// pacer chooses how many messages share a transaction and how many transactions
// run at once. Handlers that wait need many short ones; handlers that write the
// same rows need few long ones. It is told the time, and does no I/O.
type pacer struct {
	maxRun, maxWorkers int
	txTime             time.Duration

	mu  sync.Mutex
	run int
	// skimming takes the place of run, if it is longer, while no message is
	// for the user's function, as in a replay or behind a parked key.
	skimming int
	// skimmed is true if that has ever happened.
	skimmed bool
	// troubled is true once a transaction has been lost. Runs then grow more slowly.
	troubled bool
	workers  climber
	// calls holds the start of each call in progress.
	calls map[int]time.Time
	// lastEvent is when a call last began or ended.
	lastEvent time.Time
}

func newPacer(maxRun, workers int, txTime time.Duration) *pacer {
	return &pacer{
		maxRun: maxRun, maxWorkers: workers, txTime: txTime, run: min(firstRun, maxRun),
		workers: newClimber(workers), calls: make(map[int]time.Time),
	}
}

func (p *pacer) pace(now time.Time) consumer.Pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	workers := p.workers.now
	if len(p.calls) >= workers && p.allStalled(now) {
		workers = min(len(p.calls)+1, p.maxWorkers)
	}
	run := max(p.run, p.skimming)
	return consumer.Pace{MaxRun: run, MinRun: 1 + run/shortestShare, Workers: workers}
}

func (p *pacer) allStalled(now time.Time) bool {
	for _, start := range p.calls {
		if now.Sub(start) <= stallTime {
			return false
		}
	}
	return true
}

// busy returns the number of calls in progress.
func (p *pacer) busy() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.calls)
}

// allow limits the workers, given the pool's idle connections and the server's spare ones.
// Other processes see the same figure, so each takes, or gives up, only a share of it.
func (p *pacer) allow(idle, spare int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held, share := len(p.calls)+idle, spare/connectionShare+cmp.Compare(spare, 0)
	most := max(firstWorkers, held+share, min(p.workers.now, held+spare))
	p.workers.limit(min(p.maxWorkers, most))
}

// begin returns the number by which to tell end of this call.
func (p *pacer) begin(now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance(now)
	call := p.workers.start()
	p.calls[call] = now
	return call
}

func (p *pacer) end(now time.Time, call, done int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance(now)
	took := now.Sub(p.calls[call])
	delete(p.calls, call)
	p.workers.finish(call, done, took)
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
	p.skimming = 0
	switch {
	case took > p.txTime:
		p.run = max(1, min(p.run, fits))
	case fits > p.run:
		longer := p.run + p.run/4 + 1
		if !p.troubled {
			longer = max(longer, growth*messages)
		}
		if min(fits, longer) > 2*p.run {
			p.workers.restart() // or the gain would be put down to the workers
		}
		p.run = min(fits, longer)
	}
}

// skim notes a run of so many messages, none of which was for the user's function.
func (p *pacer) skim(messages int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.skimming = min(p.maxRun, max(p.skimming, growth*messages))
	p.skimmed = p.skimmed || p.skimming > p.run
}

// mostFresh is how many messages the user's function may get at once. It
// matters for a run that was made long for skimming.
func (p *pacer) mostFresh() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.skimmed {
		return p.maxRun
	}
	return max(firstRun, growth*p.run)
}

// stumble notes that a failure cost a transaction.
func (p *pacer) stumble() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.run, p.skimming, p.troubled = max(1, p.run/2), 0, true
}

// collide notes that a transaction had to run again, as after a deadlock. With
// one worker the rival is another process, and only shorter runs can help.
func (p *pacer) collide() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.calls) <= 1 {
		p.run, p.skimming, p.troubled = max(1, p.run/4), 0, true
	}
	p.workers.collide()
}
