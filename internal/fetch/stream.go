package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/fifo"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/internal/wire"
)

// Stream is one partition's batches in log order, for one reader.
type Stream struct {
	topic     string
	partition int32
	placement Placement
	arrived   wake.Signal

	// These belong to the source that has the stream at present.
	next     Position
	anchored bool      // next is not just what was the earliest a moment ago
	exact    bool      // next.Epoch is that of a record, where other clients may commit a leader's
	validIn  int32     // the leader epoch in which next was last validated
	heard    time.Time // of the last good answer, or zero after a bad one
	heardOn  *wire.Conn
	strikes  int       // failures in a row that will end the stream if they last
	setbacks int       // failures in a row, of any kind
	restTill time.Time // after a failure
	pause    *retry.Backoff

	mu        sync.Mutex
	chunks    fifo.Queue[Chunk]
	unread    int
	enough    int // unread bytes beyond which no more are asked for
	fullSince time.Time
	current   time.Time // when it last had all that it wanted
	roomMade  wake.Signal
	err       error
	// reached is the offset after the last chunk, and stop is 0 or that at which no more are wanted.
	reached, stop int64
}

// StopAt ends the asking once a chunk has reached offset, so that no poll for
// records that nobody wants keeps other streams waiting.
func (s *Stream) StopAt(offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop = offset
}

// Next waits for the next chunk. Any error but ctx's is final, and comes only
// after all chunks before it.
func (s *Stream) Next(ctx context.Context) (Chunk, error) {
	for {
		if chunk, ok, err := s.take(); ok || err != nil {
			return chunk, err
		}
		select {
		case <-s.arrived:
		case <-ctx.Done():
			return Chunk{}, ctx.Err()
		}
	}
}

// Unread returns the Bytes of the chunks that wait for Next.
func (s *Stream) Unread() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unread
}

func (s *Stream) take() (chunk Chunk, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.chunks.Len() == 0 {
		return Chunk{}, false, s.err
	}
	if s.full() {
		s.current = time.Now()
		s.roomMade.Raise()
	}
	chunk = s.chunks.Pop()
	s.unread -= chunk.Bytes
	return chunk, true, nil
}

func (s *Stream) put(chunk Chunk, now time.Time) {
	s.next, s.anchored, s.exact = chunk.Next, true, true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chunks.Push(chunk)
	s.unread += chunk.Bytes
	s.fullSince, s.reached = now, chunk.Next.Offset
	s.arrived.Raise()
}

// answered notes a good answer, with records or without.
func (s *Stream) answered(conn *wire.Conn, now time.Time) {
	s.heardOn, s.heard, s.strikes, s.setbacks = conn, now, 0, 0
	s.pause.Reset()
	s.content(now)
}

// content notes that the stream wants nothing that it did not get.
func (s *Stream) content(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = now
}

func (s *Stream) full() bool { return s.unread > s.enough }

// Starved returns for how long the stream has wanted an answer and got none.
func (s *Stream) Starved() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.full() {
		return 0
	}
	return time.Since(s.current)
}

func (s *Stream) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	s.arrived.Raise()
}

// dueIn is 0 if the stream wants data now, and else a guess at when it will. If
// it is waiting for its reader, roomMade is notified when that is over.
func (s *Stream) dueIn(now time.Time, enough int, roomMade wake.Signal) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enough, s.roomMade = enough, roomMade
	switch {
	case s.err != nil, s.stop > 0 && s.reached >= s.stop:
		return longestPoll
	case s.full():
		// The longer its reader has taken, the longer what it has will last.
		return max(now.Sub(s.fullSince)/2, shortestPoll)
	default:
		return max(s.restTill.Sub(now), 0)
	}
}
