package server

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/spare"
	"github.com/onceward/onceward/internal/wire"
)

const (
	readBuffer = 16 << 10
	// growth is the most by which a frame's memory is multiplied. The steps are counted back from its length, so that the last is a whole one.
	growth = 8
	// entryCost is about what a thing named in a request takes, decoded and answered.
	entryCost = 256
)

// frameReader gives a frame memory as its bytes arrive.
type frameReader struct {
	*conn
	in *bufio.Reader
	// proven is the longest Produce that the client has sent whole. One up to
	// twice as long gets its memory in one piece, which saves copying.
	proven int
}

func (c *conn) readRequests() error {
	r := frameReader{conn: c, in: bufio.NewReaderSize(c.In, readBuffer)}
	for !c.session.refused {
		if err := r.next(); err != nil {
			return err
		}
	}
	_ = c.enqueue(pending{reply: hangUp}) // which fails only if the connection has ended
	<-c.ctx.Done()
	return nil
}

func (r *frameReader) next() error {
	size, key, err := r.peek()
	if err != nil {
		return err
	}
	memory := hold{account: r.account}
	lent := key == kmsg.Produce // other requests may keep pointers into their frame
	frame, err := r.read(size, lent, &memory)
	if err != nil {
		return err
	}
	if lent {
		r.proven = max(r.proven, size)
		defer spare.Put(frame)
	}
	if r.active(); r.session.bare {
		memory.release()
		r.begun.Add(1)
		return r.bareToken(frame)
	}
	head, req, err := parseRequest(frame)
	if err != nil {
		return err
	}
	next := pending{correlationID: head.correlationID, memory: memory}
	if next.report = !r.Peer && isReport(key); next.report {
		select {
		case r.reports <- struct{}{}:
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	kept := head.entries * entryCost
	if !next.memory.reserve(len(frame) + kept) {
		return r.ctx.Err()
	}
	r.begun.Add(1)
	if next.reply, err = r.dispatch(caller{r.ctx, head.clientID, r.socket.RemoteAddr(), &r.room, &r.feed}, req); err != nil {
		return err
	}
	if key == kmsg.Produce {
		next.memory.set(kept)
	}
	return r.enqueue(next)
}

// isReport is true of a request whose answer may be far larger than it, with no room reserved.
// The others are those that clients pipeline: their answers mirror them, or reserve their own room.
func isReport(key kmsg.Key) bool {
	return key != kmsg.Produce && key != kmsg.Fetch && key != kmsg.OffsetCommit && key != kmsg.TxnOffsetCommit
}

// peek takes a frame's length, and refuses it before the body if it is too long for its key.
func (r *frameReader) peek() (size int, key kmsg.Key, err error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	prefix, err := r.in.Peek(4)
	if err != nil {
		return 0, 0, err
	}
	stated, limit := int64(binary.BigEndian.Uint32(prefix)), maxProduceRequest
	if key = kmsg.SASLAuthenticate; !r.session.bare && stated >= fixedHeader && stated <= maxProduceRequest {
		if prefix, err = r.in.Peek(6); err != nil {
			return 0, 0, err
		}
		key = kmsg.Key(binary.BigEndian.Uint16(prefix[4:]))
	}
	switch {
	case r.Peer:
	case key >= wire.FirstPrivateKey:
		return 0, 0, offencef("request %d is for the cluster's own nodes", key)
	case !r.session.open:
		limit = maxStrangerRequest
	case key != kmsg.Produce && stated <= maxProduceRequest:
		limit = maxOtherRequest
	}
	if stated > int64(limit) {
		return 0, 0, fmt.Errorf("%w: a request of %d bytes exceeds the limit of %d", wire.ErrMalformed, stated, limit)
	}
	_, err = r.in.Discard(4)
	return int(stated), key, err
}

func (r *frameReader) read(size int, lent bool, memory *hold) (frame []byte, _ error) {
	for len(frame) < size {
		have := len(frame)
		next := size
		for next > max(r.in.Buffered(), growth*have, 2*r.proven, 512) {
			next = (next + growth - 1) / growth
		}
		if !memory.reserve(next) {
			return nil, r.ctx.Err()
		}
		if shorter := frame; cap(frame) < next && lent {
			frame = spare.Get(next)
			copy(frame, shorter)
			spare.Put(shorter)
		} else if cap(frame) < next {
			frame = append(make([]byte, 0, next), frame...)
		}
		if frame = frame[:next]; next-have > r.in.Buffered() {
			memory.set(cap(frame)) // the client decides how long it is held
		}
		if _, err := io.ReadFull(r.in, frame[have:]); err != nil {
			return nil, err
		}
	}
	return frame, nil
}
