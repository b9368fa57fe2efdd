package sqldedup

import (
	"math"
	"time"
)

const (
	firstWorkers = 2
	// A measurement lasts at least epochTime, and for more calls than ran at once.
	epochTime = 100 * time.Millisecond
	// More workers must give worthwhile times the throughput to be taken on, and
	// go again once they give no more than negligible times.
	worthwhile = 1.1
	negligible = 1.03
	// Most databases manage usualRate messages a second. Far below that, the handler
	// probably waits, and a trial multiplies the workers by up to leap instead of by
	// two, unless the last gained less than splendid times.
	usualRate = 10_000
	leap      = 8
	splendid  = 1.8
	// More workers are not tried unless this share of the present ones had work.
	occupied = 0.75
	// longestRest is the most measurements between two trials in one direction.
	longestRest = 32
)

// climber finds the number of workers by trial: it multiplies or halves them, keeps
// the change if it paid, and otherwise rests for longer each time. Waiting for
// the network and waiting for a row lock look alike from here; only a trial
// tells whether more workers would help.
type climber struct {
	now, most int

	// before and rateBefore are the workers and their messages a second ahead
	// of the trial in progress. before is 0 if there is none.
	before     int
	rateBefore float64
	up, down   rest
	// nearTop is true if the last trial gained less than splendid times.
	nearTop bool

	// Calls are numbered as they start. Those before settled are not measured:
	// they still show the queues of the previous number of workers.
	started, settled int
	epoch            epoch
}

// rest is the wait for the next trial in one direction, in measurements.
type rest struct{ left, last int }

// prolong starts a rest of twice the last, or of least if that is more.
func (r *rest) prolong(least int) {
	r.last = min(longestRest, max(1, 2*r.last, least))
	r.left = r.last
}

// epoch is one measurement.
type epoch struct {
	messages, calls, collisions int
	// callTime adds up the calls that ended. busy is the time with any call in
	// progress, and workerTime that time weighted by their number.
	callTime, busy, workerTime time.Duration
}

func (e epoch) concurrency() float64 { return float64(e.workerTime) / float64(e.busy) }

// rate is in messages a second. By Little's law it needs only the calls that
// ended, and so is not skewed by those that straddle the epoch's edges.
func (e epoch) rate() float64 {
	return e.concurrency() * float64(e.messages) / max(e.callTime, 1).Seconds()
}

func newClimber(most int) climber {
	return climber{now: min(firstWorkers, most), most: most}
}

// start returns the number of a new call.
func (c *climber) start() int {
	c.started++
	return c.started
}

// spend notes that so many calls were in progress for d.
func (c *climber) spend(d time.Duration, calls int) {
	if calls > 0 && c.started >= c.settled {
		c.epoch.busy += d
		c.epoch.workerTime += d * time.Duration(calls)
	}
}

// collide takes workers away without waiting for a measurement, if about every
// other call meets a deadlock.
func (c *climber) collide() {
	c.epoch.collisions++
	if c.now == 1 || 2*c.epoch.collisions <= c.now+c.epoch.calls {
		return
	}
	if c.before != 0 && c.before < c.now {
		c.change(c.before)
	} else {
		c.change(c.now / 2)
	}
	c.before, c.nearTop = 0, true
	c.up.prolong(0)
}

// finish notes a call that got so many messages done.
func (c *climber) finish(call, messages int, took time.Duration) {
	if call < c.settled {
		return
	}
	c.epoch.messages += messages
	c.epoch.callTime += took
	c.epoch.calls++
	if c.epoch.busy < epochTime || float64(c.epoch.calls) <= c.epoch.concurrency() {
		return
	}
	measured := c.epoch
	c.epoch = epoch{}
	if c.before != 0 && !c.judge(measured.rate()) {
		return
	}
	// The consumer may have too few keys, messages or workers of its own for all of ours.
	used := min(c.now, int(math.Round(measured.concurrency())))
	switch {
	case c.up.left == 0 && c.now < c.most && measured.concurrency() >= occupied*float64(c.now):
		factor := 2
		if !c.nearTop {
			factor = max(factor, int(min(leap, usualRate/max(1, measured.rate()))))
		}
		c.try(measured.rate(), min(c.most, c.now*factor))
	case c.down.left == 0 && used > 1:
		c.try(measured.rate(), used/2)
	default:
		c.up.left, c.down.left = max(0, c.up.left-1), max(0, c.down.left-1)
	}
}

func (c *climber) try(rate float64, workers int) {
	c.before, c.rateBefore = c.now, rate
	c.change(workers)
}

// judge ends a trial, and reports whether its workers are kept.
func (c *climber) judge(rate float64) (kept bool) {
	upward, withFewer, withMore, needed := c.now > c.before, c.rateBefore, rate, worthwhile
	if !upward {
		withFewer, withMore, needed = withMore, withFewer, negligible
	}
	morePaid := withMore > withFewer*needed
	kept, c.nearTop = morePaid == upward, withMore < withFewer*splendid
	if morePaid {
		// The more that fewer workers lose, the less often we can afford to try them.
		c.down.prolong(int(2 * longestRest * (1 - withFewer/withMore)))
	} else {
		c.up.prolong(0)
	}
	switch {
	case !kept:
		c.change(c.before)
	case upward:
		c.up = rest{}
	default:
		c.down = rest{}
	}
	c.before = 0
	return kept
}

// limit sets the most workers. A trial that it cuts short proves nothing.
func (c *climber) limit(most int) {
	if c.most = most; max(c.now, c.before) > most {
		c.before = 0
		c.change(min(c.now, most))
	}
}

// restart drops the measurement, and the calls in progress, as something other than the workers has changed.
func (c *climber) restart() { c.settled, c.epoch = max(c.settled, c.started+1), epoch{} }

func (c *climber) change(workers int) {
	c.now, c.settled, c.epoch = workers, c.started+workers+1, epoch{}
}
