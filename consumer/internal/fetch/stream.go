package fetch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer/internal/fifo"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/retry"
)

// partitionBytes is how much one request asks for a partition, and how much may
// wait unread before the partition is left out of requests.
const partitionBytes = 1 << 20

// Chunk is what one answer held for a partition.
type Chunk struct {
	// Batches are whole, and their checksums are right. They are the reader's to keep.
	Batches []record.Batch
	// From is the offset that was asked for. The first batch may start before it.
	From          int64
	HighWatermark int64

	size int
}

// RangeError says that the log does not hold the offset to be read next.
type RangeError struct{ Offset, Start, End int64 }

func (e *RangeError) Error() string {
	return fmt.Sprintf("offset %d is not between %d and %d", e.Offset, e.Start, e.End)
}

// Stream is one partition's batches in log order, for one reader.
type Stream struct {
	topic     string
	partition int32
	arrived   chan struct{}

	// These belong to the source that has the stream at present.
	offset   int64     // to ask for next, or negative for the earliest
	anchored bool      // offset is not just what was the earliest a moment ago
	strikes  int       // failures in a row that will end the stream if they last
	setbacks int       // failures in a row, of any kind
	restTill time.Time // after a failure
	pause    *retry.Backoff

	mu        sync.Mutex
	chunks    fifo.Queue[Chunk]
	unread    int
	fullSince time.Time
	roomMade  chan<- struct{}
	err       error
}

// Next waits for the next chunk. Any error but ctx's is final, and comes only
// after all chunks before it.
func (s *Stream) Next(ctx context.Context) (Chunk, error) {
	for {
		if chunk, err := s.take(); len(chunk.Batches) > 0 || err != nil {
			return chunk, err
		}
		select {
		case <-s.arrived:
		case <-ctx.Done():
			return Chunk{}, ctx.Err()
		}
	}
}

func (s *Stream) take() (Chunk, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.chunks.Len() == 0 {
		return Chunk{}, s.err
	}
	if s.unread >= partitionBytes {
		notify(s.roomMade)
	}
	chunk := s.chunks.Pop()
	s.unread -= chunk.size
	return chunk, nil
}

func (s *Stream) put(chunk Chunk, now time.Time) {
	s.offset, s.anchored = chunk.Batches[len(chunk.Batches)-1].EndOffset(), true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chunks.Push(chunk)
	s.unread += chunk.size
	s.fullSince = now
	notify(s.arrived)
}

func (s *Stream) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	notify(s.arrived)
}

// dueIn is 0 if the stream wants data now, and else a guess at when it will. If
// it is waiting for its reader, roomMade is notified when that is over.
func (s *Stream) dueIn(now time.Time, roomMade chan<- struct{}) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roomMade = roomMade
	switch {
	case s.err != nil:
		return longestPoll
	case s.unread >= partitionBytes:
		// The longer its reader has taken, the longer what it has will last.
		return max(now.Sub(s.fullSince)/2, shortestPoll)
	default:
		return max(s.restTill.Sub(now), 0)
	}
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
