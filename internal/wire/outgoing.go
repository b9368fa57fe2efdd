package wire

import (
	"encoding/binary"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// keptBuffer is the largest write buffer that a connection holds on to.
const keptBuffer = 4 << 20

// outgoing writes requests, and reuses its memory from one to the next.
type outgoing struct {
	format *kmsg.RequestFormatter
	buf    []byte
	gaps   []gap
	parts  net.Buffers
}

// gap is bytes that belong at a position of the encoded request.
type gap struct {
	at    int
	piece []byte
}

func (o *outgoing) write(w io.Writer, req kmsg.Request, id int32) error {
	if p, ok := req.(pinned); ok {
		req = p.Request
	}
	if produce, ok := req.(*Produce); ok {
		req = withGaps{produce, &o.gaps}
	}
	frame := o.format.AppendRequest(o.buf[:0], req, id)
	if cap(frame) <= keptBuffer {
		o.buf = frame
	}
	if len(o.gaps) == 0 {
		_, err := w.Write(frame)
		return err
	}
	size, from := len(frame)-4, 0
	for _, g := range o.gaps {
		if from < g.at {
			o.parts = append(o.parts, frame[from:g.at])
		}
		o.parts = append(o.parts, g.piece)
		size, from = size+len(g.piece), g.at
	}
	if from < len(frame) {
		o.parts = append(o.parts, frame[from:])
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	unwritten := o.parts
	_, err := unwritten.WriteTo(w)
	clear(o.gaps)
	clear(o.parts)
	o.gaps, o.parts = o.gaps[:0], o.parts[:0]
	return err
}
