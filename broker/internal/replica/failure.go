package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
)

const (
	// longestRest is the most that a replica stays out after a failure.
	longestRest       = time.Minute
	complaintInterval = 10 * time.Second
)

// failure keeps a replica idle from a loss of data until the controller has
// heard of it. Each costs the partition a leader epoch, so one that keeps
// failing rests for ever longer.
type failure struct {
	active, untold bool
	last           time.Time
	rest           time.Duration
}

func (f *failure) begin(now time.Time, tick time.Duration) {
	if now.Sub(f.last) > 2*longestRest {
		f.rest = 0
	} else if !f.active {
		f.rest = min(max(2*f.rest, tick), longestRest)
	}
	f.active, f.untold, f.last = true, true, now
}

// recover reports whether the failure has just ended.
func (f *failure) recover(now time.Time) bool {
	over := f.active && !f.untold && now.Sub(f.last) >= f.rest
	f.active = f.active && !over
	return over
}

// fail gives up the log from offset on. The lock must be held, as for the two below.
func (p *Partition) fail(offset int64, cause error) {
	if p.set.image.Load().Deleted(p.id.Topic) {
		return
	}
	p.floor = max(p.floor, p.hw)
	err := p.log.Condemn(offset)
	p.set.Logger.Error("replica has failed, and leaves the in-sync set", "log", p.dir, "error", errors.Join(cause, err))
	p.failure.begin(time.Now(), p.set.Tick)
	p.isr, p.hw = nil, min(p.hw, p.log.End())
	p.interrupt()
	signal(p.set.hasNews)
}

// storageError turns an error of the log into one for a client, and fails the
// replica if data is damaged.
func (p *Partition) storageError(err error) error {
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		p.fail(damage.Offset, err)
	} else if now := time.Now(); now.Sub(p.lastComplaint) > complaintInterval {
		p.lastComplaint = now
		p.set.Logger.Error("disk error", "log", p.dir, "error", err)
	}
	return kafka.KafkaStorageError
}

// writeError is storageError for an append. The replica also steps aside if the
// others can go on without it; if not, it stays to serve reads.
func (p *Partition) writeError(err error) error {
	if len(p.state.ISR) > p.topic.MinISR && slices.Contains(p.state.ISR, p.set.Self) && !errors.As(err, new(*log.DamageError)) {
		err = &log.DamageError{Dir: p.dir, Offset: p.log.End(), Cause: err}
	}
	return p.storageError(err)
}

// told follows the controller's acceptance of a failure.
func (p *Partition) told() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure.untold = false
	signal(p.set.hasNews)
}
