package log

import (
	"crypto/sha256"
	"sort"

	"github.com/onceward/onceward/internal/record"
)

type keyHash [16]byte

func hashKey(key []byte) keyHash {
	sum := sha256.Sum256(key)
	return keyHash(sum[:16])
}

// sieve decides what a compaction keeps. It sees the new batches first, in
// note, and then all in order, in sift.
type sieve struct {
	ripe    int64
	aborted map[int64][]Transaction // by producer, in order
	// remembered has the batches from which a follower learns the producers' state.
	remembered map[int64]bool
	latest     map[keyHash]int64
	// unfinished has the producers of whose present transaction something was kept.
	unfinished map[int64]bool
}

func newSieve(l *Log, ripe, upTo int64) (*sieve, error) {
	s := &sieve{ripe: ripe, aborted: map[int64][]Transaction{}, remembered: map[int64]bool{}, latest: map[keyHash]int64{}, unfinished: map[int64]bool{}}
	l.layout.RLock()
	defer l.layout.RUnlock()
	aborted, err := l.aborted(0, upTo)
	for _, t := range aborted {
		s.aborted[t.ProducerID] = append(s.aborted[t.ProducerID], t)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.history.Producers {
		s.remembered[p.Marker-1] = true
		for _, w := range p.Batches {
			s.remembered[w.Offset] = true
		}
	}
	return s, err
}

// abortedAt returns the aborted transaction of which b is a part or the marker.
func (s *sieve) abortedAt(b record.Batch) *Transaction {
	list := s.aborted[b.Stamp().ProducerID]
	i := sort.Search(len(list), func(i int) bool { return list[i].Marker >= b.BaseOffset() })
	if !b.Transactional() || i == len(list) || list[i].First > b.BaseOffset() {
		return nil
	}
	return &list[i]
}

func (s *sieve) note(b record.Batch) error {
	if b.Control() || s.abortedAt(b) != nil {
		return nil
	}
	_, err := b.Sift(func(r *record.Record) bool {
		s.latest[hashKey(r.Key)] = r.Offset
		return true
	})
	return err
}

// sift returns what stays of b, which may be nil, and the transaction that it aborts.
func (s *sieve) sift(b record.Batch) (kept record.Batch, aborts *Transaction, err error) {
	id, aborted := b.Stamp().ProducerID, s.abortedAt(b)
	if b.Control() {
		needed := s.unfinished[id] || s.remembered[b.BaseOffset()] || b.BaseOffset() >= s.ripe
		if delete(s.unfinished, id); !needed {
			return nil, nil, nil
		}
		return b, aborted, nil
	}
	kept, err = b.Sift(func(r *record.Record) bool {
		return aborted == nil && s.latest[hashKey(r.Key)] <= r.Offset && (r.Value != nil || r.Offset >= s.ripe)
	})
	if err != nil || kept.Count() == 0 && !s.remembered[b.BaseOffset()] {
		return nil, nil, err
	}
	if b.Transactional() {
		s.unfinished[id] = true
	}
	return kept, nil, nil
}
