package outbox

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
)

// A message is packed into one column, since every column costs the database
// time for every row:
//
//	time  key  value  header count  { header key  header value }
//
// Numbers are signed varints, and the time is in Unix milliseconds. Each other
// field is such a length, -1 for null, and then its bytes.

var errCorrupt = errors.New("the row does not hold a message as Enqueue writes it")

func appendPacked(packed []byte, rec *record.Record) []byte {
	packed = binary.AppendVarint(packed, rec.Timestamp)
	packed = appendField(appendField(packed, rec.Key), rec.Value)
	packed = binary.AppendVarint(packed, int64(len(rec.Headers)))
	for _, h := range rec.Headers {
		packed = append(binary.AppendVarint(packed, int64(len(h.Key))), h.Key...)
		packed = appendField(packed, h.Value)
	}
	return packed
}

func appendField(packed, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(packed, -1)
	}
	return append(binary.AppendVarint(packed, int64(len(field))), field...)
}

// unpack sets m's time, key, value and headers. They share packed's memory, and
// the headers take the place of those that m had.
func unpack(packed []byte, m *kafka.Message) error {
	u := unpacker{rest: packed}
	m.Time = time.UnixMilli(u.number())
	m.Key = u.field()
	m.Value = u.field()
	m.Headers = m.Headers[:0]
	for n := u.number(); n != 0 && !u.corrupt; n-- {
		h := kafka.Header{Key: header.ID} // which every message has, so it is not copied
		if key := u.field(); string(key) != h.Key {
			h.Key = string(key)
		}
		h.Value = u.field()
		m.Headers = append(m.Headers, h)
	}
	if u.corrupt || len(u.rest) > 0 {
		return errCorrupt
	}
	return nil
}

type unpacker struct {
	rest    []byte
	corrupt bool
}

func (u *unpacker) number() int64 {
	number, n := binary.Varint(u.rest)
	if n <= 0 {
		u.corrupt = true
		return 0
	}
	u.rest = u.rest[n:]
	return number
}

func (u *unpacker) field() (field []byte) {
	switch size := u.number(); {
	case size < -1 || size > int64(len(u.rest)):
		u.corrupt = true
	case size >= 0:
		field, u.rest = u.rest[:size:size], u.rest[size:]
	}
	return field
}
