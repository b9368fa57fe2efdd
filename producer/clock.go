package producer

import (
	"sync/atomic"
	"time"
)

// clock tells the time in Unix milliseconds. time.Now reads two of the system's
// clocks, which is much of what a message costs. This reads the monotonic one, and
// the other only when the millisecond is over. It is safe for concurrent use.
type clock struct{ last atomic.Pointer[reading] }

type reading struct {
	at     time.Time
	millis int64
	lasts  time.Duration
}

func (c *clock) millis() int64 {
	if r := c.last.Load(); r != nil && time.Since(r.at) < r.lasts {
		return r.millis
	}
	now := time.Now()
	r := &reading{now, now.UnixMilli(), time.Millisecond - time.Duration(now.Nanosecond())%time.Millisecond}
	c.last.Store(r)
	return r.millis
}
