// Package fifo is a queue that reuses its memory.
package fifo

// Queue is a ring that grows as needed. The zero value is empty.
type Queue[T any] struct {
	ring  []T // its length is 0 or a power of two
	first int
	count int
}

// In returns an empty queue that uses room until it grows. The length of room must be a power of two.
func In[T any](room []T) Queue[T] { return Queue[T]{ring: room} }

// Len is the number of items queued.
func (q *Queue[T]) Len() int { return q.count }

// Cap is the number of items that fit without growing.
func (q *Queue[T]) Cap() int { return len(q.ring) }

// At points to the item i places from the front, until the next Push or Pop.
// i must be below Len.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.first+i)&(len(q.ring)-1)] }

// Push adds item at the back.
func (q *Queue[T]) Push(item T) {
	if q.count == len(q.ring) {
		grown := make([]T, max(1, 2*q.count))
		n := copy(grown, q.ring[q.first:])
		copy(grown[n:], q.ring[:q.first])
		clear(q.ring) // which may outlive this, if it was given to In
		q.ring, q.first = grown, 0
	}
	*q.At(q.count) = item
	q.count++
}

// Pop removes the front item, which must exist.
func (q *Queue[T]) Pop() T {
	var item T
	front := &q.ring[q.first]
	item, *front = *front, item
	q.first = (q.first + 1) & (len(q.ring) - 1)
	q.count--
	return item
}

// DeleteFunc removes the items for which unwanted is true and keeps the order of the rest.
func (q *Queue[T]) DeleteFunc(unwanted func(T) bool) {
	for range q.count {
		if item := q.Pop(); !unwanted(item) {
			q.Push(item)
		}
	}
}
