package record

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// Pieces checks the CRC of a batch that is never in memory as a whole.
type Pieces struct {
	left        int
	stated, sum uint32
}

// Begin starts on a batch of size bytes, of which header is the first HeaderSize.
func (p *Pieces) Begin(header Batch, size int) {
	*p = Pieces{size - HeaderSize, binary.BigEndian.Uint32(header[atCRC:]), header.checksum()}
}

// Left is how many bytes of the batch are still to come.
func (p *Pieces) Left() int { return p.left }

// Add takes at most Left bytes. With the last it reports whether the batch is corrupt.
func (p *Pieces) Add(piece []byte) error {
	p.sum = crc32.Update(p.sum, castagnoli, piece)
	if p.left -= len(piece); p.left == 0 && p.sum != p.stated {
		return fmt.Errorf("%w: CRC is %08x, contents give %08x", ErrCorrupt, p.stated, p.sum)
	}
	return nil
}
