package consumer

import (
	"errors"
	"fmt"
	"time"
)

// starvedAfter is how long a partition may go unanswered before that is more than a failover.
const starvedAfter = 15 * time.Second

var errNotMember = errors.New("the consumer is not a confirmed member of its group")

// Health is the state of a Consumer at one moment. It is not made for JSON, in
// which an error loses its text: serve Err.Error() and the figures that you want.
type Health struct {
	// Err is nil if the consumer is in its group and every partition can flow. Else
	// it says why the consumer has stopped or is outside its group, or joins the
	// Err of its partitions. A pause, and retries that hold up only their own
	// key, are no error.
	Err error
	// Partitions are those that the consumer owns, by topic and number.
	Partitions []PartitionHealth
}

// PartitionHealth is the state of one partition.
type PartitionHealth struct {
	Partition Partition
	// Committed is the group's offset as far as this consumer knows, or -1.
	Committed int64
	// Oldest is the offset of the oldest message that is fetched and unfinished, or -1.
	Oldest int64
	// Window is how much of Config.Window is in use.
	Window int
	Paused bool
	// Failing is how many messages wait for another attempt, and Failure describes
	// the oldest of them, if there is one.
	Failing int
	Failure *Failure
	// Err says that the window is full and waits for Oldest, that a call of the
	// handler goes on beyond MaxProcessingTime, or that no leader answers.
	Err error
}

// Failure is the last failed attempt at a message.
type Failure struct {
	Offset  int64
	ID      string
	Attempt int
	Err     error
	// Since is when the message first failed.
	Since time.Time
}

func (cl *claim) noteFailure(m *Message, err error) {
	f, known := cl.failing[m]
	if !known {
		f = Failure{Offset: m.Offset, ID: m.id, Since: time.Now()}
	}
	if cl.failing == nil {
		cl.failing = map[*Message]Failure{}
	}
	f.Attempt, f.Err = m.attempt, err
	cl.failing[m] = f
}

// Health asks no broker and waits for nothing, so it can serve a readiness probe.
func (c *Consumer) Health() Health {
	c.mu.Lock()
	defer c.mu.Unlock()
	overdue := c.overdue()
	var h Health
	var problems []error
	for _, cl := range c.claimsWhere(nil) {
		p := cl.health(overdue[cl])
		h.Partitions, problems = append(h.Partitions, p), append(problems, p.Err)
	}
	switch h.Err = c.haltedBy(); {
	case h.Err != nil:
	case !c.mayStart():
		h.Err = errNotMember
	case c.runErr != nil:
		h.Err = c.runErr
	default:
		h.Err = errors.Join(problems...)
	}
	return h
}

// overdue returns, by claim, a message whose handler has not heeded MaxProcessingTime.
func (c *Consumer) overdue() map[*claim]*Message {
	r, ok := c.delivery.(*runner)
	if !ok || r.shift == nil {
		return nil
	}
	messages, now := map[*claim]*Message{}, c.clock()
	for _, w := range r.shift.workers {
		if len(w.run.Items) > 0 && now-w.since > c.config.MaxProcessingTime+cancelPatience {
			messages[w.run.Items[0].claim] = w.run.Items[0]
		}
	}
	return messages
}

func (cl *claim) health(overdue *Message) PartitionHealth {
	h := PartitionHealth{
		Partition: exported(cl.partition), Committed: max(cl.storedOffset, -1), Oldest: cl.progress.Oldest(),
		Paused: cl.consumer.pauses.covers(cl.partition), Failing: len(cl.failing),
	}
	h.Window, _ = cl.progress.Window()
	for _, f := range cl.failing {
		if h.Failure == nil || f.Offset < h.Failure.Offset {
			h.Failure = &f
		}
	}
	switch starved := cl.stream.Starved(); {
	case overdue != nil:
		h.Err = fmt.Errorf("offset %d: %w, and ignores its context", overdue.Offset, ErrTooSlow)
	case cl.stalled && !cl.held && h.Failure != nil && h.Failure.Offset == h.Oldest:
		h.Err = fmt.Errorf("the window is full and waits for offset %d: %w", h.Oldest, h.Failure.Err)
	case cl.stalled && !cl.held:
		h.Err = fmt.Errorf("the window is full and waits for offset %d", h.Oldest)
	case starved > starvedAfter:
		h.Err = fmt.Errorf("no leader has answered for %v", starved.Round(time.Second))
	}
	if h.Err != nil {
		h.Err = fmt.Errorf("topic %q partition %d: %w", h.Partition.Topic, h.Partition.Number, h.Err)
	}
	return h
}
