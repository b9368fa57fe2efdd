package wire

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// largePiece is the size from which a piece of a batch is written from where it
// lies. Under TLS that takes a write of its own, which a smaller one does not pay for.
const largePiece = 24 << 10

// Produce is a request of version 3 to 12 whose batches lie in pieces. It spares
// the copies that kmsg's would make of them.
type Produce struct {
	kmsg.ProduceRequest // but for Topics and tagged fields
	// Batches of one topic must be next to each other.
	Batches []Batch
}

// Batch is a record batch for one partition.
type Batch struct {
	Topic     string
	Partition int32
	Pieces    [][]byte
}

// AppendTo encodes the whole request.
func (p *Produce) AppendTo(buf []byte) []byte { return p.encode(buf, nil) }

// withGaps leaves out the large pieces, and notes where they belong.
type withGaps struct {
	*Produce
	gaps *[]gap
}

func (w withGaps) AppendTo(buf []byte) []byte { return w.encode(buf, w.gaps) }

func (p *Produce) encode(buf []byte, gaps *[]gap) []byte {
	e := encoder{buf, p.IsFlexible()}
	e.string(p.TransactionID)
	e.buf = binary.BigEndian.AppendUint16(e.buf, uint16(p.Acks))
	e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(p.TimeoutMillis))
	topics := 0
	for rest := p.Batches; len(rest) > 0; rest = rest[ofFirstTopic(rest):] {
		topics++
	}
	e.length(topics)
	for rest := p.Batches; len(rest) > 0; {
		n := ofFirstTopic(rest)
		e.string(&rest[0].Topic)
		e.length(n)
		for _, b := range rest[:n] {
			e.batch(b, gaps)
		}
		e.noTags()
		rest = rest[n:]
	}
	e.noTags()
	return e.buf
}

func ofFirstTopic(batches []Batch) (n int) {
	for n < len(batches) && batches[n].Topic == batches[0].Topic {
		n++
	}
	return n
}

type encoder struct {
	buf      []byte
	flexible bool
}

func (e *encoder) batch(b Batch, gaps *[]gap) {
	e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(b.Partition))
	size := 0
	for _, piece := range b.Pieces {
		size += len(piece)
	}
	e.length(size)
	for _, piece := range b.Pieces {
		if gaps != nil && len(piece) >= largePiece {
			*gaps = append(*gaps, gap{len(e.buf), piece})
		} else {
			e.buf = append(e.buf, piece...)
		}
	}
	e.noTags()
}

func (e *encoder) length(n int) {
	if e.flexible {
		e.buf = binary.AppendUvarint(e.buf, uint64(n+1))
	} else {
		e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(n))
	}
}

func (e *encoder) string(s *string) {
	n, text := -1, ""
	if s != nil {
		n, text = len(*s), *s
	}
	if e.flexible {
		e.length(n)
	} else {
		e.buf = binary.BigEndian.AppendUint16(e.buf, uint16(n))
	}
	e.buf = append(e.buf, text...)
}

func (e *encoder) noTags() {
	if e.flexible {
		e.buf = append(e.buf, 0)
	}
}
