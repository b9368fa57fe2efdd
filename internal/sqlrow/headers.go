package sqlrow

import (
	"encoding/binary"
	"errors"

	"github.com/segmentio/kafka-go"
)

// ErrCorruptHeaders means that a column does not hold what AppendHeaders wrote.
var ErrCorruptHeaders = errors.New("the headers column is corrupt")

// AppendHeaders appends each key and value as a signed varint length, -1 for
// nil, and then its bytes. Tables hold this form, so it must not change.
func AppendHeaders(encoded []byte, headers []kafka.Header) []byte {
	for _, h := range headers {
		encoded = append(binary.AppendVarint(encoded, int64(len(h.Key))), h.Key...)
		size := int64(len(h.Value))
		if h.Value == nil {
			size = -1
		}
		encoded = append(binary.AppendVarint(encoded, size), h.Value...)
	}
	return encoded
}

// DecodeHeaders undoes AppendHeaders. The values share encoded's memory.
func DecodeHeaders(encoded []byte) ([]kafka.Header, error) {
	var headers []kafka.Header
	for len(encoded) > 0 {
		var parts [2][]byte
		for i := range parts {
			size, n := binary.Varint(encoded)
			if n <= 0 || size < -1 || size > int64(len(encoded)-n) {
				return nil, ErrCorruptHeaders
			}
			encoded = encoded[n:]
			if size >= 0 {
				parts[i], encoded = encoded[:size:size], encoded[size:]
			}
		}
		headers = append(headers, kafka.Header{Key: string(parts[0]), Value: parts[1]})
	}
	return headers, nil
}
