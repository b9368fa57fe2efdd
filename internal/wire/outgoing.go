package wire

import (
	"encoding/binary"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// keptBuffer is the largest write buffer that a connection holds on to.
	keptBuffer = 4 << 20
	// largeBatch is the size from which a batch is written from where it lies. Under
	// TLS each part is a write of its own, which a smaller one does not pay for.
	largeBatch = 32 << 10
)

// outgoing writes requests, and reuses its memory from one to the next.
type outgoing struct {
	format *kmsg.RequestFormatter
	buf    []byte
	gaps   []gap
	parts  net.Buffers
}

// gap is a batch that belongs at a position of the encoded request.
type gap struct {
	at    int
	batch []byte
}

func (o *outgoing) write(w io.Writer, req kmsg.Request, id int32) error {
	if p, ok := req.(pinned); ok {
		req = p.Request
	}
	if produce, ok := req.(*kmsg.ProduceRequest); ok && hasLargeBatch(produce) {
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
		o.parts = append(o.parts, frame[from:g.at], g.batch)
		size, from = size+len(g.batch), g.at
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

func hasLargeBatch(req *kmsg.ProduceRequest) bool {
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if len(req.Topics[i].Partitions[j].Records) >= largeBatch {
				return true
			}
		}
	}
	return false
}

// withGaps encodes a Produce request of version 3 to 12, without tagged fields,
// as kmsg does, but notes where its large batches go instead of copying them.
type withGaps struct {
	*kmsg.ProduceRequest
	gaps *[]gap
}

func (r withGaps) AppendTo(buf []byte) []byte {
	flexible := r.IsFlexible()
	length := func(n, width int) {
		switch {
		case flexible:
			buf = binary.AppendUvarint(buf, uint64(n+1))
		case width == 2:
			buf = binary.BigEndian.AppendUint16(buf, uint16(n))
		default:
			buf = binary.BigEndian.AppendUint32(buf, uint32(n))
		}
	}
	noTags := func() {
		if flexible {
			buf = append(buf, 0)
		}
	}
	if r.TransactionID == nil {
		length(-1, 2)
	} else {
		length(len(*r.TransactionID), 2)
		buf = append(buf, *r.TransactionID...)
	}
	buf = binary.BigEndian.AppendUint16(buf, uint16(r.Acks))
	buf = binary.BigEndian.AppendUint32(buf, uint32(r.TimeoutMillis))
	length(len(r.Topics), 4)
	for _, t := range r.Topics {
		length(len(t.Topic), 2)
		buf = append(buf, t.Topic...)
		length(len(t.Partitions), 4)
		for _, p := range t.Partitions {
			buf = binary.BigEndian.AppendUint32(buf, uint32(p.Partition))
			switch n := len(p.Records); {
			case p.Records == nil:
				length(-1, 4)
			case n < largeBatch:
				length(n, 4)
				buf = append(buf, p.Records...)
			default:
				length(n, 4)
				*r.gaps = append(*r.gaps, gap{len(buf), p.Records})
			}
			noTags()
		}
		noTags()
	}
	noTags()
	return buf
}
