package outbox

import "github.com/onceward/onceward/internal/spare"

// A page of rows is given to the producer and awaited together. It has at most
// pageRows, and takes no more after pageBytes. Smaller ones make smaller batches,
// and each batch costs every replica a sync.
const (
	pageRows  = 4096
	pageBytes = 1 << 20
)

// rowBytes is the size of a row, without its message.
const rowBytes = 64

// row is a message that was read from a table.
type row struct {
	stamp
	keyHash int64
	size    int
	// packed is nil for a large message, until it is loaded.
	packed []byte
	stored bool
}

// page is rows of one topic, with those of each key in order.
type page struct {
	topic string
	rows  []row
	bytes int
	room  room
}

// add copies r's message.
func (p *page) add(r row) {
	if r.packed != nil {
		r.packed = p.room.keep(r.packed)
	}
	p.rows, p.bytes = append(p.rows, r), p.bytes+r.size
}

func (p *page) full() bool { return len(p.rows) >= pageRows || p.bytes >= pageBytes }

// room holds copies of messages. It starts small, as a round may have many topics of few rows.
type room struct {
	buffers [][]byte
	free    []byte
	size    int
}

// keep returns a copy of packed, which is not nil, and is valid until release.
func (r *room) keep(packed []byte) []byte {
	const usualBuffer = 64 << 10
	n := len(packed)
	if n > len(r.free) || r.free == nil {
		r.free = spare.Get(max(n, min(r.size, usualBuffer), 1))
		r.buffers, r.size = append(r.buffers, r.free), r.size+len(r.free)
	}
	kept := r.free[:n:n]
	copy(kept, packed)
	r.free = r.free[n:]
	return kept
}

func (r *room) release() {
	for _, buffer := range r.buffers {
		spare.Put(buffer)
	}
	*r = room{}
}
