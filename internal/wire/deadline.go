package wire

import (
	"os"
	"time"
)

// setAlarm makes sure that the calls in flight are looked at by deadline. An
// answer leaves the alarm as it is, since to set a timer for each request wakes
// a thread for many of them. It needs c.mu.
func (c *Conn) setAlarm(deadline time.Time) {
	if deadline.IsZero() || !c.alarmAt.IsZero() && !deadline.Before(c.alarmAt) {
		return
	}
	if c.alarmAt = deadline; c.alarm == nil {
		c.alarm = time.AfterFunc(time.Until(deadline), c.ring)
	} else {
		c.alarm.Reset(time.Until(deadline))
	}
}

func (c *Conn) ring() {
	if c.overdue() {
		c.fail(os.ErrDeadlineExceeded)
	}
}

// overdue reports whether a call has missed its deadline, and otherwise sets the alarm for the next.
func (c *Conn) overdue() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return false
	}
	c.alarmAt = time.Time{}
	for _, call := range c.inFlight {
		c.setAlarm(call.deadline)
	}
	return !c.alarmAt.IsZero() && !time.Now().Before(c.alarmAt)
}
