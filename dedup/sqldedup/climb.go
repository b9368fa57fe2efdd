package sqldedup

import "time"

const (
	// A measurement lasts at least epochTime, and two calls for each worker.
	epochTime = 100 * time.Millisecond
	// Twice the workers must give worthwhile times the throughput to be kept.
	worthwhile = 1.15
	// After a gain of splendid times, the next trial has four times the workers.
	splendid = 1.8
	// longestRest is the most measurements between two trials.
	longestRest = 32
)

// climber finds the number of workers by trial: it doubles or halves them, keeps
// the change if it paid, and otherwise rests for longer each time. Waiting for
// the network and waiting for a row lock look alike from here; only a trial
// tells whether more workers would help.
type climber struct {
	now, most int

	// before and rateBefore are the workers and their messages a second ahead
	// of the trial in progress. before is 0 if there is none.
	before     int
	rateBefore float64
	upward     bool
	// rest is how many measurements remain before the next trial, and nextRest
	// how many will follow a trial that fails.
	rest, nextRest int

	// Calls are numbered as they start. Those before settled are not measured:
	// they still show the queues of the previous number of workers.
	started, settled int
	epoch            epoch
}

// epoch is one measurement.
type epoch struct {
	messages, calls, collisions int
	// callTime adds up the calls that ended. busy is the time with any call in
	// progress, and workerTime that time weighted by their number.
	callTime, busy, workerTime time.Duration
}

// rate is in messages a second. By Little's law it needs only the calls that
// ended, and so is not skewed by those that straddle the epoch's edges.
func (e epoch) rate() float64 {
	concurrency := float64(e.workerTime) / float64(e.busy)
	return concurrency * float64(e.messages) / max(e.callTime, 1).Seconds()
}

func newClimber(most int) climber { return climber{now: 1, most: most, upward: true, nextRest: 1} }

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

// collide halves the workers without waiting for a measurement, if about every
// other call meets a deadlock.
func (c *climber) collide() {
	c.epoch.collisions++
	switch {
	case c.now == 1 || 2*c.epoch.collisions <= c.now+c.epoch.calls:
	case c.before != 0 && c.upward:
		c.giveUp()
	default:
		c.change(c.now / 2)
		c.before, c.upward = 0, false
	}
}

// finish notes a call that got so many messages done.
func (c *climber) finish(call, messages int, took time.Duration) {
	if call < c.settled {
		return
	}
	c.epoch.messages += messages
	c.epoch.callTime += took
	c.epoch.calls++
	if c.epoch.busy < epochTime || c.epoch.calls < 2*c.now {
		return
	}
	rate := c.epoch.rate()
	c.epoch = epoch{}

	switch {
	case c.before == 0 && c.rest > 0:
		c.rest--
	case c.before == 0:
		c.try(rate, 2)
	case c.upward && rate > c.rateBefore*worthwhile, !c.upward && rate*worthwhile >= c.rateBefore:
		c.before, c.nextRest = 0, 1
		factor := 2
		if c.upward && rate > c.rateBefore*splendid {
			factor = 4
		}
		if c.next(factor) != c.now {
			c.try(rate, factor)
		}
	default:
		c.giveUp()
	}
}

func (c *climber) next(factor int) int {
	if c.upward {
		return min(c.most, c.now*factor)
	}
	return max(1, c.now/factor)
}

func (c *climber) try(rate float64, factor int) {
	if c.next(factor) == c.now {
		c.upward = !c.upward
	}
	c.before, c.rateBefore = c.now, rate
	c.change(c.next(factor))
}

func (c *climber) giveUp() {
	c.change(c.before)
	c.before, c.upward = 0, !c.upward
	c.rest, c.nextRest = c.nextRest, min(longestRest, c.nextRest*2)
}

func (c *climber) change(workers int) {
	c.now, c.settled, c.epoch = workers, c.started+workers+1, epoch{}
}
