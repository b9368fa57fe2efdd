package schedule

import "github.com/onceward/onceward/internal/fifo"

// heap gives the value of least rank first. It is not container/heap, whose
// calls through an interface would allocate for each message.
type heap[V any] []ranked[V]

type ranked[V any] struct {
	rank  int64
	value V
}

func (h *heap[V]) push(rank int64, value V) {
	*h = append(*h, ranked[V]{})
	s, i := *h, len(*h)-1
	for ; i > 0 && s[(i-1)/2].rank > rank; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = ranked[V]{rank, value}
}

func (h *heap[V]) pop() V {
	s, n := *h, len(*h)-1
	least, last := s[0].value, s[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && s[child+1].rank < s[child].rank {
			child++
		}
		if last.rank <= s[child].rank {
			break
		}
		s[i] = s[child]
	}
	s[i], s[n] = last, ranked[V]{}
	*h = s[:n]
	return least
}

func (h *heap[V]) deleteFunc(unwanted func(V) bool) {
	all := *h
	*h = nil
	for _, r := range all {
		if !unwanted(r.value) {
			h.push(r.rank, r.value)
		}
	}
}

// line is a heap for values that mostly come in the order of their ranks, and then cost little.
type line[V any] struct {
	inOrder fifo.Queue[ranked[V]]
	late    heap[V]
}

func (l *line[V]) len() int { return l.inOrder.Len() + len(l.late) }

func (l *line[V]) push(rank int64, value V) {
	if n := l.inOrder.Len(); n == 0 || l.inOrder.At(n-1).rank <= rank {
		l.inOrder.Push(ranked[V]{rank, value})
	} else {
		l.late.push(rank, value)
	}
}

// lateFirst needs no check for an empty inOrder: each late value is less than its last.
func (l *line[V]) lateFirst() bool { return len(l.late) > 0 && l.late[0].rank < l.inOrder.At(0).rank }

func (l *line[V]) least() V {
	if l.lateFirst() {
		return l.late[0].value
	}
	return l.inOrder.At(0).value
}

func (l *line[V]) pop() V {
	if l.lateFirst() {
		return l.late.pop()
	}
	return l.inOrder.Pop().value
}
