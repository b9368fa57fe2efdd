package history

import (
	"fmt"
	"unique"
)

type groupPartition struct {
	group     string
	partition partition
}

// progress is how far a group has come in the entries of a final log.
type progress struct {
	read, handled []bool
	// done is how many entries at the start are handled.
	done int
}

func (c *checker) progress(group string, p partition) *progress {
	g := obtain(c.groups, groupPartition{group, p})
	if g.read == nil {
		n := len(c.log(p).entries)
		g.read, g.handled = make([]bool, n), make([]bool, n)
	}
	return g
}

func (g *progress) handle(index int) {
	g.handled[index] = true
	for g.done < len(g.handled) && g.handled[g.done] {
		g.done++
	}
}

type reader struct {
	client string
	groupPartition
}

type readerState struct {
	ownership int
	// lanes has one lane for each key if polls are by key, and else one in all.
	lanes map[unique.Handle[string]]*lane

	position   int64
	positioned step
}

// lane is a run of polls that must follow the log.
type lane struct {
	ownership int
	last      int // index of the entry
	polled    step
	// unsure says that the last poll may belong to the ownership before, since a
	// client can lose a partition and get it back between a delivery and its record.
	unsure bool
}

func (c *checker) reader(e Event) *readerState {
	return obtain(c.readers, reader{e.Client, groupPartition{e.Group, e.partition()}})
}

// judgeRead returns the index of the message in the final log, if it is there.
func (c *checker) judgeRead(at step, e Event) (int, bool) {
	s := c.sight(at, e)
	if s == nil {
		return 0, false
	}
	if s.read == 0 {
		s.read = at
		if s.txn != nil && at < s.txn.prepared && s.forbidden() == "" {
			c.add(AbortedRead, fmt.Sprintf("%q was read while its transaction %q was open", s.value, s.txn.name), s.story(at)...)
		}
	}
	l := c.log(e.partition())
	index := l.slots[e.Offset].index
	if index < 0 && s.stored.at != 0 && s.relayed {
		c.add(LostWrite, fmt.Sprintf("the copy of %q at %v was read, but is not in the final log", s.value, e.place()), s.story(at)...)
	}
	if index < 0 || l.entries[index].send != s {
		return 0, false
	}
	c.progress(e.Group, l.partition).read[index] = true
	return index, true
}

func (c *checker) judgePoll(at step, e Event) {
	index, ok := c.judgeRead(at, e)
	if !ok {
		return
	}
	entries, g, r := c.log(e.partition()).entries, c.progress(e.Group, e.partition()), c.reader(e)
	var key unique.Handle[string]
	before := func(i int) int { return i - 1 }
	if e.ByKey {
		key = entries[index].send.key
		before = func(i int) int { return entries[i].previous }
	}
	if r.lanes == nil {
		r.lanes = map[unique.Handle[string]]*lane{}
	}
	l := obtain(r.lanes, key)
	if l.polled == 0 {
		l.last = -1
	}
	first := l.ownership != r.ownership
	if index <= l.last {
		if !first && !l.unsure {
			c.add(RewoundPoll, fmt.Sprintf("%q got %v after offset %d, within one ownership", e.Client, e.place(), entries[l.last].offset), l.polled, at)
			return
		}
		l.last = -1
	}
	// What an earlier owner has handled may be passed over.
	for i := before(index); i > l.last && i >= g.done; i = before(i) {
		if !g.handled[i] {
			c.add(SkippedPoll, fmt.Sprintf("%q got %v, passing offset %d, which group %q had not handled", e.Client, e.place(), entries[i].offset, e.Group),
				l.polled, at, entries[i].at)
			break
		}
	}
	unsure := first && r.ownership > 1 && (l.polled == 0 || l.last >= 0)
	*l = lane{r.ownership, index, at, unsure}
}

func (c *checker) judgePosition(at step, e Event) {
	r := c.reader(e)
	if r.positioned != 0 && e.Offset < r.position {
		c.add(RewoundPoll, fmt.Sprintf("the committed offset of group %q in %v went back from %d to %d", e.Group, e.partition(), r.position, e.Offset), r.positioned, at)
	}
	moved := r.positioned == 0 || e.Offset != r.position
	r.position, r.positioned = e.Offset, at
	entries, g := c.log(e.partition()).entries, c.progress(e.Group, e.partition())
	if moved && g.done < len(entries) && entries[g.done].offset < e.Offset {
		c.add(SkippedPoll, fmt.Sprintf("group %q committed %v before it had handled offset %d", e.Group, e.place(), entries[g.done].offset), at, entries[g.done].at)
	}
}

func (c *checker) checkReads() {
	for _, want := range c.expectations {
		if want.kind != ExpectReads {
			continue
		}
		for _, l := range c.logsOf(want.topic) {
			for i, read := range c.progress(want.group, l.partition).read {
				if e := l.entries[i]; !read {
					c.add(UnseenWrite, fmt.Sprintf("group %q never got %q, which is at %v", want.group, e.send.value, place{l.partition, e.offset}), e.send.story(e.at)...)
				}
			}
		}
	}
}
