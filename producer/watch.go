package producer

import (
	"errors"
	"slices"
	"time"
)

const (
	// watchEvery is how soon a cancelled message that cannot leave is withdrawn.
	watchEvery = 50 * time.Millisecond
	// suspectAfter is how long a partition goes without a result before we ask
	// whether its leader still leads. One that is cut off does not say.
	suspectAfter = 250 * time.Millisecond
	warnEvery    = 10 * time.Second
)

// watch looks after the partitions that are not moving. It sleeps while nothing
// is queued, and no message that can leave ever waits for it.
func (p *Producer) watch() {
	for p.wakeWatch.Wait(p.running) {
		for busy := true; busy; {
			select {
			case now := <-time.After(watchEvery):
				busy = p.inspect(now)
			case <-p.running.Done():
				return
			}
		}
	}
}

func (p *Producer) inspect(now time.Time) (busy bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, part := range p.partitions {
		if len(part.queue) == 0 {
			continue
		}
		busy = true
		waited := now.Sub(part.waitingSince)
		if waited >= watchEvery && slices.ContainsFunc(part.queue, (*batch).hasCancelled) {
			p.withdraw(part)
		}
		if waited < suspectAfter {
			continue
		}
		if part.flying > 0 && part.via.node != part.leader {
			part.via.hangUp()
		}
		p.wakeRefresh.Raise()
		if waited >= warnEvery && now.Sub(part.warnedAt) >= warnEvery {
			part.warnedAt = now
			p.config.Logger.Warn("producer is still trying to store messages", "topic", part.topic.name, "partition", part.index,
				"broker", part.leader, "waited", waited.Round(time.Second), "error", part.explain(errors.New("no acknowledgement")))
		}
	}
	p.watching = busy
	return busy
}
