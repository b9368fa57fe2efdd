// Package progress tracks which messages of a partition are finished, and turns
// that into what the group stores. It does no I/O and is not safe for
// concurrent use.
package progress

import "github.com/onceward/onceward/internal/fifo"

// Checkpoint is what a group stores for a partition.
type Checkpoint struct {
	// Offset is where the next owner starts, or negative if there is none.
	// Every message before it is finished.
	Offset int64
	// Epoch is the leader epoch of the record before Offset, or -1.
	Epoch int32
	// Metadata names the topic by id, and lists finished messages after Offset.
	// Other clients ignore it, and what they write here is ignored in turn.
	Metadata string
}

// Ticket names a message to Finish.
type Ticket int64

// Tracker follows one partition while one member owns it. Its window reaches
// from the oldest unfinished message to the last that was added.
type Tracker struct {
	offset int64
	epoch  int32

	window   fifo.Queue[entry] // the first is never finished
	first    Ticket
	bytes    int
	finished int // entries in window

	inherited marks // what earlier owners finished, of offsets not yet seen here
	version   int64
}

type entry struct {
	offset   int64
	size     int
	epoch    int32
	finished bool
}

// New continues from what the group has stored.
func New(from Checkpoint) *Tracker {
	t := &Tracker{offset: from.Offset, epoch: from.Epoch, inherited: decodeMarks(from)}
	if t.epoch == 0 && t.inherited.topic == [16]byte{} {
		// kafka-go's Client commits epoch 0 whatever the log says, which would pass for a truncation.
		t.epoch = -1
	}
	return t
}

// Position returns the offset and epoch of Checkpoint, and the topic's id if it is known.
func (t *Tracker) Position() (offset int64, epoch int32, topic [16]byte) {
	return t.offset, t.epoch, t.inherited.topic
}

// Identify notes the id of the topic that is being read.
func (t *Tracker) Identify(topic [16]byte) { t.inherited.topic = topic }

// Restart moves to another place, in either direction, and forgets all marks.
// The window must be empty.
func (t *Tracker) Restart(offset int64, epoch int32, topic [16]byte) {
	t.offset, t.epoch, t.inherited = offset, epoch, marks{topic: topic}
	t.version++
}

// Add notes the next message of the log, whose batch has that leader epoch.
// fresh is false if an earlier owner finished it, and then there is no ticket.
func (t *Tracker) Add(offset int64, epoch int32, size int) (ticket Ticket, fresh bool) {
	if t.inherited.advance(offset, epoch) {
		t.Pass(offset+1, epoch)
		return 0, false
	}
	if t.offset < 0 {
		t.offset = offset
	}
	t.window.Push(entry{offset: offset, size: size, epoch: epoch})
	t.bytes += size
	return t.first + Ticket(t.window.Len()-1), true
}

// Pass notes that the log holds no further message before end, as after a
// control batch or compaction. epoch is that of the batch which ends there.
func (t *Tracker) Pass(end int64, epoch int32) {
	t.inherited.advance(end-1, epoch)
	if t.window.Len() == 0 {
		if end > t.offset {
			t.offset, t.epoch = end, epoch
			t.version++
		}
		return
	}
	switch last := t.window.At(t.window.Len() - 1); {
	case end <= last.offset+1:
	case last.finished:
		last.offset, last.epoch = end-1, epoch
	default:
		t.window.Push(entry{offset: end - 1, epoch: epoch, finished: true})
		t.finished++
	}
}

// Finish marks one message, and reports whether it was unfinished until now.
func (t *Tracker) Finish(ticket Ticket) bool {
	if ticket < t.first {
		return false
	}
	e := t.window.At(int(ticket - t.first))
	if e.finished {
		return false
	}
	if t.version++; ticket > t.first {
		e.finished = true
		t.finished++
		return true
	}
	for t.dropFirst(); t.finished > 0 && t.window.At(0).finished; t.finished-- {
		t.dropFirst()
	}
	return true
}

func (t *Tracker) dropFirst() {
	e := t.window.Pop()
	t.offset, t.epoch = e.offset+1, e.epoch
	t.first++
	t.bytes -= e.size
}

// Window returns the size of the window.
func (t *Tracker) Window() (messages, bytes int) { return t.window.Len(), t.bytes }

// Oldest returns the offset of the oldest unfinished message, or -1.
func (t *Tracker) Oldest() int64 {
	if t.window.Len() == 0 {
		return -1
	}
	return t.window.At(0).offset
}

// Offset is Checkpoint().Offset.
func (t *Tracker) Offset() int64 { return t.offset }

// Version starts at 0 and rises whenever there is progress to store.
func (t *Tracker) Version() int64 { return t.version }

// Checkpoint returns what to store.
func (t *Tracker) Checkpoint() Checkpoint { return t.CheckpointAfter(t.first - 1) }

// CheckpointAfter returns what Checkpoint will once last, and every message
// before it, is finished.
func (t *Tracker) CheckpointAfter(last Ticket) Checkpoint {
	c, i, left := Checkpoint{Offset: t.offset, Epoch: t.epoch}, 0, t.finished
	for ; i < t.window.Len() && (t.first+Ticket(i) <= last || t.window.At(i).finished); i++ {
		e := t.window.At(i)
		if c.Offset, c.Epoch = e.offset+1, e.epoch; e.finished {
			left--
		}
	}
	m := marks{epoch: -1, topic: t.inherited.topic}
	for next := c.Offset; left > 0 && len(m.spans) < maxSpans; i++ {
		e := t.window.At(i)
		if e.finished {
			m.add(span{next, e.offset + 1}, e.epoch)
			left--
		}
		next = e.offset + 1
	}
	for _, s := range t.inherited.spans {
		m.add(s, t.inherited.epoch)
	}
	c.Metadata = m.encode(c.Offset)
	return c
}
