package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/compress"
)

// Pack returns a copy of b, which must be uncompressed, with its records
// compressed. It writes into buf, which may be nil. The copy is yet to be
// sealed, and may be longer than b.
func (b Batch) Pack(codec compress.Compression, buf []byte) (Batch, error) {
	return b.pack(b[HeaderSize:], codec, buf)
}

func (b Batch) pack(records []byte, codec compress.Compression, buf []byte) (Batch, error) {
	buf, err := appendCompressed(append(buf[:0], b[:HeaderSize]...), codec, records)
	if err != nil {
		return nil, fmt.Errorf("compress a batch: %w", err)
	}
	binary.BigEndian.PutUint32(buf[atLength:], uint32(len(buf)-atLeaderEpoch))
	buf[atAttributes+1] = b.attributes()&^attrCodec | byte(codec)
	return buf, nil
}

// kafka-go's snappy and zstd are streams, which cost more than one call on the whole.
func appendCompressed(buf []byte, codec compress.Compression, plain []byte) ([]byte, error) {
	switch codec {
	case compress.None:
		return append(buf, plain...), nil
	case compress.Gzip, compress.Lz4:
		out := bytes.NewBuffer(buf)
		w := codec.Codec().NewWriter(out)
		_, err := w.Write(plain)
		err = errors.Join(err, w.Close())
		return out.Bytes(), err
	case compress.Snappy:
		buf = slices.Grow(buf, s2.MaxEncodedLen(len(plain)))
		return append(buf, s2.EncodeSnappy(buf[len(buf):cap(buf)], plain)...), nil
	case compress.Zstd:
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(plain, buf), nil
	default:
		return nil, fmt.Errorf("unknown codec %d", codec)
	}
}

// zstdEncoder holds only scratch space and starts no goroutine. Its window is
// a batch of the default size, and the batch has a CRC of its own.
var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
})
