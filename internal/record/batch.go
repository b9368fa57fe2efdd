// Package record reads and writes Kafka's record batches (magic 2) in place.
//
//	 0 base offset        int64
//	 8 length             int32   of all that follows
//	12 leader epoch       int32
//	16 magic              int8
//	17 CRC-32C            uint32  of all that follows
//	21 attributes         int16
//	23 last offset delta  int32
//	27 first timestamp    int64
//	35 max timestamp      int64
//	43 producer id        int64
//	51 producer epoch     int16
//	53 base sequence      int32
//	57 record count       int32
//	61 records, compressed as a whole if the attributes say so
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// HeaderSize is the length of a batch without records.
const HeaderSize = 61

const (
	atLength        = 8
	atLeaderEpoch   = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atFirstTime     = 27
	atMaxTime       = 35
	atProducerID    = 43
	atProducerEpoch = 51
	atBaseSequence  = 53
	atCount         = 57

	magic = 2

	attrCodec         = 0x07
	attrLogAppendTime = 0x08
	attrTransactional = 0x10
	attrControl       = 0x20
)

var (
	// ErrShort means that the bytes end inside a batch.
	ErrShort = errors.New("record batch is cut short")
	// ErrCorrupt means that the bytes cannot be a record batch.
	ErrCorrupt = errors.New("record batch is corrupt")
	// ErrOldFormat means a message set from before Kafka 0.11.
	ErrOldFormat = errors.New("only record batches of magic 2 are supported")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is the bytes of exactly one batch, as Split and Builder return them.
type Batch []byte

// Size returns the length of the batch that starts buf, which need hold only
// the start of its header.
func Size(buf []byte) (int, error) {
	if len(buf) <= atMagic {
		return 0, ErrShort
	}
	if buf[atMagic] < magic {
		return 0, fmt.Errorf("%w: found magic %d", ErrOldFormat, buf[atMagic])
	} else if buf[atMagic] > magic {
		return 0, fmt.Errorf("%w: magic %d", ErrCorrupt, buf[atMagic])
	}
	length := binary.BigEndian.Uint32(buf[atLength:])
	if length < HeaderSize-atLeaderEpoch || length > math.MaxInt32-atLeaderEpoch {
		return 0, fmt.Errorf("%w: length %d", ErrCorrupt, length)
	}
	return int(length) + atLeaderEpoch, nil
}

// Split cuts the first batch off buf. It does not check the CRC.
func Split(buf []byte) (first Batch, rest []byte, err error) {
	size, err := Size(buf)
	if err != nil {
		return nil, buf, err
	}
	if size > len(buf) {
		return nil, buf, ErrShort
	}
	return Batch(buf[:size:size]), buf[size:], nil
}

// Verify checks the CRC, which covers all but base offset, length and leader epoch.
func (b Batch) Verify() error {
	if stated, actual := binary.BigEndian.Uint32(b[atCRC:]), b.checksum(); stated != actual {
		return fmt.Errorf("%w: CRC is %08x, contents give %08x", ErrCorrupt, stated, actual)
	}
	if b.int32(atLastDelta) < 0 || b.Count() < 0 {
		return fmt.Errorf("%w: negative record count", ErrCorrupt)
	}
	return nil
}

func (b Batch) checksum() uint32   { return crc32.Checksum(b[atAttributes:], castagnoli) }
func (b Batch) int32(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) attributes() byte   { return b[atAttributes+1] }

// BaseOffset is the first offset that the batch covers.
func (b Batch) BaseOffset() int64 { return b.int64(0) }

// Span is how many offsets the batch covers; after compaction, more than Count.
func (b Batch) Span() int64 { return int64(b.int32(atLastDelta)) + 1 }

// EndOffset is the first offset after the batch.
func (b Batch) EndOffset() int64 { return b.BaseOffset() + b.Span() }

// LeaderEpoch is the epoch of the leader that stored the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32(atLeaderEpoch) }

// MaxTimestamp is the latest record time, in Unix milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64(atMaxTime) }

// Count is the number of records.
func (b Batch) Count() int { return int(b.int32(atCount)) }

// Transactional reports whether the batch belongs to a transaction.
func (b Batch) Transactional() bool { return b.attributes()&attrTransactional != 0 }

// Control reports whether the batch holds a transaction marker and no user data.
func (b Batch) Control() bool { return b.attributes()&attrControl != 0 }

// Stamp is what lets a broker tell a retry from a new batch.
type Stamp struct {
	ProducerID int64
	Epoch      int16
	Sequence   int32 // of the first record
}

// NoStamp marks a batch whose writer is not idempotent.
func NoStamp() Stamp { return Stamp{ProducerID: -1, Epoch: -1, Sequence: -1} }

// Stamp returns the producer's stamp. Its ProducerID is negative if there is none.
func (b Batch) Stamp() Stamp {
	return Stamp{
		ProducerID: b.int64(atProducerID),
		Epoch:      int16(binary.BigEndian.Uint16(b[atProducerEpoch:])),
		Sequence:   b.int32(atBaseSequence),
	}
}

// Seal writes the stamp and the CRC. It may be repeated with another stamp.
func (b Batch) Seal(s Stamp) {
	binary.BigEndian.PutUint64(b[atProducerID:], uint64(s.ProducerID))
	binary.BigEndian.PutUint16(b[atProducerEpoch:], uint16(s.Epoch))
	binary.BigEndian.PutUint32(b[atBaseSequence:], uint32(s.Sequence))
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
}

// Place gives the batch its position in a log. The CRC stays valid.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	binary.BigEndian.PutUint64(b, uint64(baseOffset))
	binary.BigEndian.PutUint32(b[atLeaderEpoch:], uint32(leaderEpoch))
}

// AddSequence returns the sequence number n records after seq. Sequences wrap
// from MaxInt32 to 0.
func AddSequence(seq int32, n int64) int32 {
	return int32((int64(seq) + n) & math.MaxInt32)
}
