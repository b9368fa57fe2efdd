package peer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// A follower's connection is a session. The leader remembers each partition
// that a Fetch names until it has answered for it, and answers only for those
// of which it has something to say. So idle partitions do not travel.
//
// In the place of its batches, a partition's answer has their length as a
// uint32. The batches follow the frame, in the same order, so that the follower
// can store them as they come.

// The values of a Fetch's SessionEpoch.
const (
	// Afresh makes the leader forget the partitions of earlier requests.
	Afresh = 0
	// Onward adds to them.
	Onward = 1
)

const (
	// feedBuffer is how much is stored at a time.
	feedBuffer = 256 << 10
	// maxFeedFrame bounds an answer without its batches.
	maxFeedFrame = 256 << 20
	// announcement is the length of what Announce returns.
	announcement = 4
)

// Feed is a follower's end of such sessions, one after another.
type Feed struct {
	socket net.Conn
	in     *bufio.Reader
	// patience is how long the leader may be silent.
	patience time.Duration
	format   kmsg.RequestFormatter
	buf      []byte
}

// Begin starts a session on socket, which fails once the leader is silent for as long as patience.
func (f *Feed) Begin(socket net.Conn, patience time.Duration) {
	if f.in == nil {
		f.in = bufio.NewReaderSize(nil, feedBuffer)
	}
	f.socket, f.patience = socket, patience
	f.in.Reset(socket)
}

func (f *Feed) prolong() { _ = f.socket.SetDeadline(time.Now().Add(f.patience)) } // which fails only if reads do too

// Fetch returns an answer that is valid until the next. Batches must follow for each of its partitions in turn.
func (f *Feed) Fetch(req *Fetch) (_ *kmsg.FetchResponse, err error) {
	f.prolong()
	f.buf = f.format.AppendRequest(f.buf[:0], req, 0)
	if _, err := f.socket.Write(f.buf); err != nil {
		return nil, err
	}
	if f.buf, err = wire.ReadFrame(f.in, f.buf, maxFeedFrame); err != nil {
		return nil, err
	}
	const correlationID = 4
	body, err := wire.SkipTags(f.buf[min(correlationID, len(f.buf)):])
	if err != nil {
		return nil, err
	}
	resp := &kmsg.FetchResponse{Version: FetchVersion}
	return resp, resp.ReadFrom(body)
}

// Announce is what stands in an answer for size bytes of batches.
func Announce(size int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(size)) }

// Portion is whole batches, or a piece of one that is too large for that.
type Portion struct {
	Bytes []byte
	Whole bool
	// At is where in its batch a piece begins. The first has all of the header.
	At int
}

// Batches lends take those of one partition's answer, a portion at a time.
func (f *Feed) Batches(answer *kmsg.FetchResponseTopicPartition, take func(Portion)) error {
	if len(answer.RecordBatches) != announcement {
		return nil
	}
	// While at is below size, a batch is coming in pieces.
	for left, at, size := int(binary.BigEndian.Uint32(answer.RecordBatches)), 0, 0; left > 0; {
		want := left
		if at < size {
			want = size - at
		}
		f.prolong()
		window, err := f.in.Peek(min(want, feedBuffer))
		if err != nil {
			return err
		}
		next := Portion{Bytes: window, At: at}
		if at < size {
			at += len(window)
		} else if whole := wholeBatches(window); len(whole) > 0 {
			next = Portion{Bytes: whole, Whole: true}
		} else if size, err = record.Size(window); err == nil && size <= left {
			next.At, at = 0, len(window)
		} else {
			return fmt.Errorf("%w: no batch fits the %d bytes that were announced", wire.ErrMalformed, left)
		}
		take(next)
		n, _ := f.in.Discard(len(next.Bytes)) // which are buffered
		left -= n
	}
	return nil
}

func wholeBatches(buf []byte) []byte {
	rest := buf
	for err := error(nil); err == nil; {
		_, rest, err = record.Split(rest)
	}
	return buf[:len(buf)-len(rest)]
}
