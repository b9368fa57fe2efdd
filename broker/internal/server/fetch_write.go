package server

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/spare"
)

const (
	// spoolBytes is how much of an answer is written at a time. It stays in the processor's cache.
	spoolBytes = 256 << 10
	// leastPiece is the room below which a spool is written out before more is read into it.
	leastPiece = 4 << 10
)

// fetched is an answer to a fetch, with its batches kept apart so that they are never all in memory.
type fetched struct {
	*kmsg.FetchResponse
	// pieces has the batches of each partition that has any, in order.
	pieces [][]piece
	// trailing sends them after the frame, to a follower. Otherwise they take the place of gap.
	trailing bool
	// gap stands for each partition's batches. It is random, so that no name can pass for it.
	gap []byte
}

// piece is batches in memory, to which nothing else refers, or else on disk.
type piece struct {
	batches []byte
	stream  replica.Stream
}

func (p piece) size() int {
	if p.batches == nil {
		return p.stream.Size
	}
	return len(p.batches)
}

func sizeOf(pieces []piece) (size int) {
	for _, p := range pieces {
		size += p.size()
	}
	return size
}

// answerClient leaves a gap in resp for the batches of each of wants, which are in its order.
func answerClient(resp *kmsg.FetchResponse, wants []*wanted) *fetched {
	out := &fetched{FetchResponse: resp}
	for _, w := range wants {
		if w.size == 0 {
			continue
		}
		if out.gap == nil {
			out.gap = []byte(rand.Text())
		}
		w.result.RecordBatches, out.pieces = out.gap, append(out.pieces, w.pieces)
	}
	return out
}

// frameSize is about how long the answer is without its batches.
func (a *fetched) frameSize() (size int) {
	const entry = 48
	for _, topic := range a.Topics {
		size += entry * (1 + len(topic.Partitions))
	}
	return size + len(a.pieces)*len(a.gap)
}

// appendLength writes that of a partition's batches.
func (a *fetched) appendLength(dst []byte, size int) []byte {
	if a.IsFlexible() {
		return binary.AppendUvarint(dst, uint64(size)+1)
	}
	return binary.BigEndian.AppendUint32(dst, uint32(size))
}

// around cuts the encoded frame where batches go, and corrects its lengths. It returns one part more than there are pieces.
func (a *fetched) around(frame []byte) (parts [][]byte) {
	if a.trailing {
		return append([][]byte{frame}, make([][]byte, len(a.pieces))...)
	}
	gap := append(a.appendLength(nil, len(a.gap)), a.gap...)
	size, rest := 0, frame
	for _, pieces := range a.pieces {
		var before []byte
		before, rest, _ = bytes.Cut(rest, gap)
		before = a.appendLength(before, sizeOf(pieces)) // which is shorter than the gap that it overwrites
		parts, size = append(parts, before), size+len(before)+sizeOf(pieces)
	}
	binary.BigEndian.PutUint32(frame, uint32(size+len(rest)-4))
	return append(parts, rest)
}

// writeFetched fails midway if batches on disk turn out to be damaged or gone. The caller must then
// close the connection, and the client learns the reason when it asks again.
func (c *conn) writeFetched(frame []byte, a *fetched) error {
	held, total := cap(frame), len(frame)
	for _, pieces := range a.pieces {
		for _, p := range pieces {
			held, total = held+cap(p.batches), total+p.size()
		}
	}
	buf := spare.Get(min(total+leastPiece, spoolBytes))
	defer spare.Put(buf)
	c.room.set(held + cap(buf))
	out := spool{to: c.Out, buf: buf[:0:len(buf)]}
	for i, part := range a.around(frame) {
		if out.add(part); i == len(a.pieces) {
			break
		}
		for _, p := range a.pieces[i] {
			if p.batches == nil {
				out.stream(p.stream)
			}
			out.add(p.batches)
			spare.Put(p.batches)
		}
	}
	out.flush()
	return out.err
}

// spool gathers small writes. It does nothing after the first error.
type spool struct {
	to  io.Writer
	buf []byte
	err error
}

func (s *spool) free() []byte { return s.buf[len(s.buf):cap(s.buf)] }

func (s *spool) write(p []byte) {
	if s.err == nil && len(p) > 0 {
		_, s.err = s.to.Write(p)
	}
}

func (s *spool) flush() {
	s.write(s.buf)
	s.buf = s.buf[:0]
}

func (s *spool) add(p []byte) {
	if len(p) > len(s.free()) {
		s.flush()
	}
	if len(p) > len(s.free()) {
		s.write(p)
	} else {
		s.buf = append(s.buf, p...)
	}
}

func (s *spool) stream(from replica.Stream) {
	for s.err == nil && from.Left() > 0 {
		if len(s.free()) < min(leastPiece, from.Left()) {
			s.flush()
			continue
		}
		var n int
		n, s.err = from.Read(s.free())
		s.buf = s.buf[:len(s.buf)+n]
	}
}
