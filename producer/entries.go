package producer

import (
	"context"
	"sync"

	"github.com/segmentio/kafka-go"
)

// entry is what is kept of a message in order to report on it. Messages in a row
// whose result nobody awaits, and whose contexts end together, share one.
type entry struct {
	ctx    context.Context
	count  int
	waiter *waiter // nil for SendAsync, which may use the fields below

	done       func(kafka.Message, error)
	key, value []byte
	headers    []kafka.Header
	writerData any
	timestamp  int64
}

const blockEntries = 32

type block [blockEntries]entry

var blocks = sync.Pool{New: func() any { return new(block) }}

// entries is a list that grows by blocks, so that a long one is never copied and
// its memory can serve lists of any length afterwards.
type entries struct {
	head []entry // the first blockEntries
	rest []*block
	len  int
}

func (l *entries) at(i int) *entry {
	if i < blockEntries {
		return &l.head[i]
	}
	return &l.rest[i/blockEntries-1][i%blockEntries]
}

// add appends a zero entry.
func (l *entries) add() *entry {
	if l.len < blockEntries {
		l.head = append(l.head, entry{})
	} else if l.len%blockEntries == 0 {
		l.rest = append(l.rest, blocks.Get().(*block))
	}
	l.len++
	return l.at(l.len - 1)
}

func (l *entries) all(yield func(*entry) bool) {
	for i := range l.len {
		if !yield(l.at(i)) {
			return
		}
	}
}

func (l *entries) clear() {
	for _, b := range l.rest {
		*b = block{}
		blocks.Put(b)
	}
	clear(l.head)
	clear(l.rest)
	*l = entries{head: l.head[:0], rest: l.rest[:0]}
}
