package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/compress"
)

const (
	// MaxDecompressed is the most bytes that the records of one batch may unpack to.
	MaxDecompressed = 64 << 20
	// ModestSize is the other limit that Unpack takes. Few batches unpack to more.
	ModestSize = 8 << 20
)

// ErrTooLarge means that a batch unpacks to more than MaxDecompressed bytes.
var ErrTooLarge = errors.New("record batch unpacks to more than 64 MiB")

// Snappy and zstd frames state how much memory they want, and kafka-go's
// readers grant it unchecked, so those two are decoded here.
func decompress(codec compress.Compression, packed []byte, limit int) (plain []byte, err error) {
	if len(packed) == 0 {
		return nil, nil // compaction can leave a header alone, whatever its codec
	}
	switch codec {
	case compress.None:
		return packed, nil
	case compress.Gzip, compress.Lz4:
		plain, err = readLimited(codec.Codec().NewReader(bytes.NewReader(packed)), limit)
	case compress.Snappy:
		plain, err = decodeSnappy(packed, limit)
	case compress.Zstd:
		plain, err = decodeZstd(packed, limit)
	default:
		err = fmt.Errorf("unknown codec %d", codec)
	}
	if err != nil && !errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return plain, err
}

func readLimited(r io.ReadCloser, limit int) ([]byte, error) {
	plain, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(plain) > limit {
		err = ErrTooLarge
	}
	return plain, errors.Join(err, r.Close())
}

// The decoders hold only scratch space and start no goroutine.
var modestZstd, largeZstd = zstdDecoder(ModestSize), zstdDecoder(MaxDecompressed)

func zstdDecoder(limit uint64) func() (*zstd.Decoder, error) {
	return sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(limit)) })
}

func decodeZstd(packed []byte, limit int) ([]byte, error) {
	get := largeZstd
	if limit <= ModestSize {
		get = modestZstd
	}
	decoder, err := get()
	if err != nil {
		return nil, err
	}
	plain, err := decoder.DecodeAll(packed, nil)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || limit <= ModestSize && errors.Is(err, zstd.ErrWindowSizeExceeded) {
		err = ErrTooLarge
	}
	return plain, err
}

// decodeSnappy reads one bare block, or the framing of Java's library: a
// 16-byte header, then blocks that each follow their length.
func decodeSnappy(packed []byte, limit int) (plain []byte, err error) {
	const framedHeader = 16
	if len(packed) < framedHeader || !bytes.HasPrefix(packed, []byte("\x82SNAPPY\x00")) {
		return appendSnappyBlock(nil, packed, limit)
	}
	for rest := packed[framedHeader:]; len(rest) > 0 && err == nil; {
		if len(rest) < 4 || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		plain, err = appendSnappyBlock(plain, rest[4:end], limit)
		rest = rest[end:]
	}
	return plain, err
}

func appendSnappyBlock(plain, block []byte, limit int) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if size > limit-len(plain) {
		return nil, ErrTooLarge
	}
	start := len(plain)
	plain = slices.Grow(plain, size)[:start+size]
	_, err = snappy.DecodeStrict(plain[start:], block)
	return plain, err
}
