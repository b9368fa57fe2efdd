package history

import (
	"fmt"
	"unique"
)

// log is what is known of one partition.
type log struct {
	partition partition
	// slots has the first claim about each offset, from any source.
	slots map[int64]slot
	// entries is the final log, and lastOfKey its latest index for each key.
	entries   []entry
	lastOfKey map[unique.Handle[string]]int
}

type slot struct {
	send  *send
	at    step
	index int // in entries, or -1
}

type entry struct {
	send   *send
	offset int64
	at     step
	// previous is the index of the entry before it with its key, or -1.
	previous int
}

func (c *checker) log(p partition) *log {
	l := c.logs[p]
	if l == nil {
		l = &log{partition: p, slots: map[int64]slot{}, lastOfKey: map[unique.Handle[string]]int{}}
		c.logs[p] = l
		c.logOrder = append(c.logOrder, l)
	}
	return l
}

// sight takes in the claim that a value is at an offset, and holds it against
// earlier claims about either. It returns the value's send, if there is one.
func (c *checker) sight(at step, e Event) *send {
	s := c.byValue[e.Value]
	if s == nil || s.sent > at || s.topic.Value() != e.Topic {
		c.add(Phantom, fmt.Sprintf("%.200q is at %v, but had not been sent to that topic", e.Value, e.place()), at)
		return nil
	}
	l := c.log(e.partition())
	switch first, ok := l.slots[e.Offset]; {
	case !ok:
		l.slots[e.Offset] = slot{s, at, -1}
	case first.send != s:
		c.add(TwoValues, fmt.Sprintf("%v held both %q and %q", e.place(), first.send.value, s.value), first.at, at)
	}
	switch {
	case s.seen.at == 0:
		s.seen = sighting{l, e.Offset, at}
	case s.seen.place() != e.place() && !s.relayed:
		c.add(Duplicate, fmt.Sprintf("%q was sent once, but is at both %v and %v", s.value, s.seen.place(), e.place()), s.story(s.seen.at, at)...)
	}
	return s
}

func (c *checker) learnStored(at step, e Event) {
	l := c.log(e.partition())
	index := len(l.entries)
	if index > 0 && l.entries[index-1].offset >= e.Offset {
		c.add(Malformed, fmt.Sprintf("the offsets of the final log do not rise at %v", e.place()), l.entries[index-1].at, at)
		return
	}
	s := c.sight(at, e)
	if s == nil {
		return
	}
	if s.stored.at == 0 {
		s.stored = sighting{l, e.Offset, at}
	}
	previous, ok := l.lastOfKey[s.key]
	if !ok {
		previous = -1
	}
	l.lastOfKey[s.key] = index
	l.entries = append(l.entries, entry{s, e.Offset, at, previous})
	claim := l.slots[e.Offset]
	claim.index = index
	l.slots[e.Offset] = claim
}

// logsOf returns the partitions of a topic.
func (c *checker) logsOf(topic string) []*log {
	var logs []*log
	for _, l := range c.logOrder {
		if l.partition.topic == topic {
			logs = append(logs, l)
		}
	}
	return logs
}
