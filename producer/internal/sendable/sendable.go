// Package sendable checks a message, alike for the producer and for the outbox,
// which must take none that a producer would refuse.
package sendable

import (
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
)

// Limit is the largest batch that a message may make, and what users know it as.
type Limit struct {
	Name  string
	Bytes int
}

// Fill makes rec of m, with the time now, in Unix milliseconds, unless m has one. It
// returns rec's size as the first of a batch, or says why m cannot be sent.
func Fill(rec *record.Measured, m *kafka.Message, now func() int64, limit Limit) (size int, err error) {
	rec.Key, rec.Value, rec.Headers = m.Key, m.Value, m.Headers
	if m.Time.IsZero() {
		rec.Timestamp = now()
	} else {
		rec.Timestamp = m.Time.UnixMilli()
	}
	if rec.Timestamp < 0 {
		return 0, fmt.Errorf("its Time, %v, is before 1970: %w", m.Time, kafka.InvalidTimestamp)
	}
	if id, found := header.Last(m.Headers, header.ID); found && len(id) == 0 {
		return 0, fmt.Errorf("its id, the %s header, is empty: %w", header.ID, kafka.InvalidRecord)
	}
	if size = rec.Measure(); record.HeaderSize+size > limit.Bytes {
		return 0, fmt.Errorf("it takes %d bytes and %s is %d: %w", record.HeaderSize+size, limit.Name, limit.Bytes, kafka.MessageSizeTooLarge)
	}
	return size, nil
}
