// Package schedule decides which messages may be worked on at once. It does no
// I/O, reads no clock and is not safe for concurrent use.
//
// The messages of one key in one partition form a lane. A lane is in at most one
// run at a time, and gives up its messages in the order in which they came.
// Partitions take turns. Within one, the lane with the oldest message goes
// first, as that is the message which holds the offset back.
package schedule

import (
	"time"

	"github.com/onceward/onceward/internal/fifo"
)

// keptLaneCap is the most slots that an idle lane holds on to for its next key.
const keptLaneCap = 16

// Scheduler makes up runs of items. Its times count from any fixed moment.
type Scheduler[T any] struct {
	// Together, if set, says whether an item may follow the one before it in its
	// lane into the same run.
	Together func(before, item T) bool

	alone   func(T) bool
	turns   fifo.Queue[*Partition[T]] // exactly those with a ready lane that are not held
	delayed heap[*lane[T]]            // by when they are due
	spare   []*lane[T]
	added   int64
	ready   stock // of the partitions in turns
}

// Partition is one space of keys. The zero value is ready for Add.
type Partition[T any] struct {
	lanes table[T]
	ready line[*lane[T]] // by the age of their first item
	stock stock
	held  bool
}

// Ready reports whether p has an item that waits for nothing but its turn.
func (p *Partition[T]) Ready() bool { return p.ready.len() > 0 }

// stock counts ready lanes and their items.
type stock struct{ lanes, items int }

// A lane is ready, delayed or in a run, for as long as it is in its partition's table.
type lane[T any] struct {
	partition *Partition[T]
	key       uint64
	next      *lane[T]              // in the table
	queue     fifo.Queue[ranked[T]] // items stay here until they are finished
	taken     int                   // how many are in a run
	returned  int                   // how many have been in a run before
	ready     bool
	dropped   bool         // those in the run are no longer in queue
	room      [1]ranked[T] // for queue, until it grows
}

// Run is work for one call of a handler. It can be used again after Settle.
type Run[T any] struct {
	Items []T
	lanes []*lane[T]
}

// Verdict is what became of an item. The zero value means "again, at once".
type Verdict struct {
	Finished bool
	// NotBefore holds an unfinished item, and its lane, back until then.
	NotBefore time.Duration
}

// New returns a Scheduler that gives a run of its own to an item which comes
// again, if alone is true for it. Asking about new items too would cost a cache
// miss for each, and their owner holds a lock meanwhile.
func New[T any](alone func(T) bool) *Scheduler[T] {
	return &Scheduler[T]{alone: alone}
}

// Add queues item behind the others of its key in p. Keys are hashes or consecutive numbers.
func (s *Scheduler[T]) Add(p *Partition[T], key uint64, item T) {
	s.added++
	if l := p.lanes.find(key); l != nil {
		l.queue.Push(ranked[T]{s.added, item})
		if l.ready {
			s.count(p, 0, 1)
		}
		return
	}
	l := s.openLane(p, key)
	l.queue.Push(ranked[T]{s.added, item})
	s.makeReady(l)
}

// Ready reports whether Take would find an item.
func (s *Scheduler[T]) Ready() bool { return s.turns.Len() > 0 }

// Stock returns how many lanes, with how many items, Take can choose from.
func (s *Scheduler[T]) Stock() (lanes, items int) { return s.ready.lanes, s.ready.items }

func (s *Scheduler[T]) count(p *Partition[T], lanes, items int) {
	if p.stock.add(lanes, items); !p.held {
		s.ready.add(lanes, items)
	}
}

func (s *stock) add(lanes, items int) { s.lanes, s.items = s.lanes+lanes, s.items+items }

// Take fills an empty run with up to limit items, and at least one if Ready.
// It takes all that it can of one lane before the next, which leaves the most
// keys to other workers. It begins no further lane once it has enough.
func (s *Scheduler[T]) Take(run *Run[T], limit, enough int) {
	limit = max(limit, 1)
	for more := true; more && s.Ready(); {
		p := s.turns.Pop()
		for more && p.ready.len() > 0 {
			l := p.ready.least()
			if more = s.takeFrom(l, run, limit); l.taken > 0 {
				run.lanes = append(run.lanes, p.ready.pop())
				l.ready = false
				s.count(p, -1, -l.queue.Len())
			}
			more = more && len(run.Items) < enough
		}
		if p.ready.len() > 0 {
			s.turns.Push(p)
		}
	}
}

func (s *Scheduler[T]) takeFrom(l *lane[T], run *Run[T], limit int) (more bool) {
	for l.taken < l.queue.Len() {
		item := l.queue.At(l.taken).value
		if l.taken > 0 && s.Together != nil && !s.Together(l.queue.At(l.taken-1).value, item) {
			break
		}
		alone := l.taken < l.returned && s.alone(item)
		if alone && len(run.Items) > 0 {
			return false
		}
		run.Items = append(run.Items, item)
		l.taken++
		if alone || len(run.Items) == limit {
			return false
		}
	}
	return true
}

// Settle ends a run. It asks judge about run.Items[i] for each lane's items in
// order, up to the first that is not finished; that one and the rest of its
// lane will come again. It does not ask about items that Drop has removed.
func (s *Scheduler[T]) Settle(run *Run[T], judge func(i int) Verdict) {
	first := 0
	for _, l := range run.lanes {
		var verdict Verdict
		if !l.dropped {
			l.returned = max(l.returned, l.taken)
		}
		for i := 0; i < l.taken && !l.dropped; i++ {
			if verdict = judge(first + i); !verdict.Finished {
				break
			}
			l.queue.Pop()
			l.returned--
		}
		first += l.taken
		l.taken, l.dropped = 0, false
		switch {
		case l.queue.Len() == 0:
			s.closeLane(l)
		case !verdict.Finished && verdict.NotBefore > 0:
			s.delayed.push(int64(verdict.NotBefore), l)
		default:
			s.makeReady(l)
		}
	}
	clear(run.Items)
	run.Items, run.lanes = run.Items[:0], run.lanes[:0]
}

// NextDue returns the earliest time at which Release has something to do.
func (s *Scheduler[T]) NextDue() (due time.Duration, ok bool) {
	if len(s.delayed) == 0 {
		return 0, false
	}
	return time.Duration(s.delayed[0].rank), true
}

// Release makes ready what was held back until now or earlier.
func (s *Scheduler[T]) Release(now time.Duration) {
	for len(s.delayed) > 0 && s.delayed[0].rank <= int64(now) {
		s.makeReady(s.delayed.pop())
	}
}

// Hold keeps the items of p out of further runs, or lets them in again.
func (s *Scheduler[T]) Hold(p *Partition[T], held bool) {
	switch {
	case held == p.held || p.ready.len() == 0:
	case held:
		s.ready.add(-p.stock.lanes, -p.stock.items)
		s.turns.DeleteFunc(func(other *Partition[T]) bool { return other == p })
	default:
		s.ready.add(p.stock.lanes, p.stock.items)
		s.turns.Push(p)
	}
	p.held = held
}

// Drop removes all items of p. A key that is in a run stays taken until that
// run is settled, even for items that are added later.
func (s *Scheduler[T]) Drop(p *Partition[T]) {
	s.turns.DeleteFunc(func(other *Partition[T]) bool { return other == p })
	s.delayed.deleteFunc(func(l *lane[T]) bool { return l.partition == p })
	p.ready = line[*lane[T]]{}
	s.count(p, -p.stock.lanes, -p.stock.items)
	for l := range p.lanes.all() {
		if l.taken == 0 {
			p.lanes.remove(l)
		} else {
			clear(l.room[:])
			l.queue, l.returned, l.dropped = fifo.Queue[ranked[T]]{}, 0, true
		}
	}
}

func (s *Scheduler[T]) makeReady(l *lane[T]) {
	p := l.partition
	if p.ready.len() == 0 && !p.held {
		s.turns.Push(p)
	}
	p.ready.push(l.queue.At(0).rank, l)
	l.ready = true
	s.count(p, 1, l.queue.Len())
}

func (s *Scheduler[T]) openLane(p *Partition[T], key uint64) *lane[T] {
	var l *lane[T]
	if last := len(s.spare) - 1; last >= 0 {
		l, s.spare = s.spare[last], s.spare[:last]
	} else {
		l = new(lane[T])
		l.queue = fifo.In(l.room[:])
	}
	l.partition, l.key = p, key
	p.lanes.add(l)
	return l
}

func (s *Scheduler[T]) closeLane(l *lane[T]) {
	l.partition.lanes.remove(l)
	if l.queue.Cap() <= keptLaneCap {
		s.spare = append(s.spare, l)
	}
}
