package record

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"

	"github.com/segmentio/kafka-go"
)

// Sift returns the batch with only the records that keep accepts. It covers the
// same offsets and has the same stamp, even if no record is left.
func (b Batch) Sift(keep func(*Record) bool) (Batch, error) {
	var reader Reader
	var r Record
	var kept []byte
	count := 0
	reader.Reset(b)
	for from := 0; reader.next(&r, false); from = reader.at {
		if keep(&r) {
			kept, count = append(kept, reader.records[from:reader.at]...), count+1
		}
	}
	if reader.err != nil || count == b.Count() {
		return b, reader.err
	}
	sifted := bytes.NewBuffer(bytes.Clone(b[:HeaderSize]))
	attributes := b.attributes() &^ attrCodec
	if len(kept) <= len(b) {
		sifted.Write(kept)
	} else { // it was compressed, and every client reads gzip
		attributes |= byte(kafka.Gzip)
		packer := gzip.NewWriter(sifted)
		_, _ = packer.Write(kept) // neither can fail on a Buffer
		_ = packer.Close()
	}
	out := Batch(sifted.Bytes())
	out[atAttributes+1] = attributes
	binary.BigEndian.PutUint32(out[atLength:], uint32(len(out)-atLeaderEpoch))
	binary.BigEndian.PutUint32(out[atCount:], uint32(count))
	out.Seal(b.Stamp())
	return out, nil
}

// Filler returns a batch without records or producer, which stands for the
// offsets from base up to end. They may be at most MaxInt32.
func Filler(base, end int64, leaderEpoch int32) Batch {
	b := make(Batch, HeaderSize)
	b.Place(base, leaderEpoch)
	b[atMagic] = magic
	binary.BigEndian.PutUint32(b[atLength:], HeaderSize-atLeaderEpoch)
	binary.BigEndian.PutUint32(b[atLastDelta:], uint32(end-base-1))
	copy(b[atFirstTime:], bytes.Repeat([]byte{0xff}, atProducerID-atFirstTime)) // -1: no time
	b.Seal(NoStamp())
	return b
}
