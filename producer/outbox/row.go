package outbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/sqlrow"
	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/producer/internal/sendable"
)

// MaxMessageBytes is the largest batch that one message, with its key, headers
// and id, may make. It is the default limit of the producer and of a broker.
const MaxMessageBytes = 1_048_588

// smallBytes is the most that the message column holds, so that a round can
// read many rows without knowing their sizes. More goes in large_message.
const smallBytes = 1024

const newColumns = "topic, key_hash, enqueued_at, size, message, large_message"

// newRow is a message on its way into the table.
type newRow struct {
	keyHash int64
	keyed   bool
	values  []byte // of newColumns, as SQL literals
}

// encode says why m could never be sent, or returns its row.
func encode(ctx context.Context, m kafka.Message, now time.Time) (newRow, error) {
	if err := cluster.CheckTopicName(m.Topic); err != nil {
		return newRow{}, err
	}
	if _, found := header.Last(m.Headers, header.ID); !found {
		m.Headers = append(slices.Clip(m.Headers), kafka.Header{Key: header.ID, Value: []byte(rand.Text())})
	}
	var rec record.Measured
	limit, traced := sendable.Limit{Name: "MaxMessageBytes", Bytes: MaxMessageBytes}, m
	traced.Headers = telemetry.Carry(ctx, m.Headers)
	size, err := sendable.Fill(&rec, &traced, now.UnixMilli, limit)
	if err != nil { // a trace is not worth a message
		size, err = sendable.Fill(&rec, &m, now.UnixMilli, limit)
	}
	if err != nil {
		return newRow{}, err
	}
	size += record.HeaderSize

	row := newRow{keyHash: hashKey(m.Topic, m.Key), keyed: m.Key != nil}
	packed := appendPacked(make([]byte, 0, size), &rec.Record)
	small, large := packed, []byte(nil)
	if len(packed) > smallBytes {
		small, large = nil, packed
	}
	v := sqlrow.AppendBytes(make([]byte, 0, 2*(size+len(m.Topic))), m.Topic)
	for _, n := range [...]int64{row.keyHash, now.UnixMilli(), int64(len(packed))} {
		v = sqlrow.AppendInt(v, n)
	}
	row.values = sqlrow.AppendNullable(sqlrow.AppendNullable(v, small), large)
	return row, nil
}

// hashKey is part of the tables' format, as all writers must lock the same row.
// It is never negative. Keys that collide merely wait for each other. Messages
// without a key have no order, so each counts as a key of its own.
func hashKey(topic string, key []byte) int64 {
	if key == nil {
		return mathrand.Int64()
	}
	both := append(append(append(make([]byte, 0, 128), topic...), 0), key...)
	sum := sha256.Sum256(both)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}
