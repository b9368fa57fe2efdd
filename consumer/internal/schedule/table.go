package schedule

import "iter"

// table finds lanes by key. It is no Go map, whose upkeep cost more than all the
// rest of the scheduler when each message opens and closes a lane. Keys must
// differ in their low bits, as hashes and offsets do.
type table[T any] struct {
	chains []*lane[T] // its length is 0 or a power of two
	count  int
}

func (t *table[T]) chain(key uint64) **lane[T] { return &t.chains[key&uint64(len(t.chains)-1)] }

func (t *table[T]) find(key uint64) *lane[T] {
	if t.count == 0 {
		return nil
	}
	l := *t.chain(key)
	for l != nil && l.key != key {
		l = l.next
	}
	return l
}

func (t *table[T]) add(l *lane[T]) {
	if 2*t.count >= len(t.chains) {
		old := *t
		*t = table[T]{chains: make([]*lane[T], max(8, 2*len(old.chains)))}
		for l := range old.all() {
			t.add(l)
		}
	}
	first := t.chain(l.key)
	l.next, *first = *first, l
	t.count++
}

func (t *table[T]) remove(l *lane[T]) {
	link := t.chain(l.key)
	for *link != l {
		link = &(*link).next
	}
	*link, l.next = l.next, nil
	t.count--
}

// all allows the lane that it has yielded to be removed.
func (t *table[T]) all() iter.Seq[*lane[T]] {
	return func(yield func(*lane[T]) bool) {
		for _, l := range t.chains {
			for l != nil {
				next := l.next
				if !yield(l) {
					return
				}
				l = next
			}
		}
	}
}
