// Package deadletter lists the letters of a dead-letter topic, and retries or discards them.
//
// A topic cannot drop one record, so what became of each letter is kept in a second
// topic beside it. A retried message and the record of that are one transaction.
package deadletter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/header"
)

// Ref is where a letter stands in the dead-letter topic.
type Ref struct {
	Partition int
	Offset    int64
}

func (r Ref) String() string { return fmt.Sprintf("%d:%d", r.Partition, r.Offset) }

// ParseRef is the inverse of Ref.String.
func ParseRef(text string) (Ref, error) {
	partition, offset, _ := strings.Cut(text, ":")
	p, badPartition := strconv.ParseUint(partition, 10, 31)
	o, badOffset := strconv.ParseUint(offset, 10, 63)
	if badPartition != nil || badOffset != nil {
		return Ref{}, fmt.Errorf("%.100q names no dead letter: give PARTITION:OFFSET, as the list shows it", text)
	}
	return Ref{int(p), int64(o)}, nil
}

// Letter is a message that a consumer gave up.
type Letter struct {
	Ref Ref
	// ID is empty if the message had none.
	ID string
	// Message is as the consumer read it, but for the headers that carry its identity.
	Message       kafka.Message
	Group, Reason string
	SentAt        time.Time

	// place names the letter in a way that a topic created anew cannot repeat.
	place string
	// outcome is empty while it waits.
	outcome Outcome
}

// letterOf reports false if no consumer sent m to its topic as a dead letter.
func letterOf(m *kafka.Message) (Letter, bool) {
	text := func(key string) string {
		value, _ := header.Last(m.Headers, key)
		return string(value)
	}
	_, id, isCopy := header.First(m)
	partition, badPartition := strconv.ParseUint(text(header.DeadPartition), 10, 31)
	offset, badOffset := strconv.ParseUint(text(header.DeadOffset), 10, 63)
	millis, badTime := strconv.ParseInt(text(header.DeadTime), 10, 64)
	topic := text(header.DeadTopic)
	if !isCopy || topic == "" || errors.Join(badPartition, badOffset, badTime) != nil {
		return Letter{}, false
	}
	original := header.Copy(m, string(id), topic)
	if place := text(header.DeadPlace); place != "" { // the id is only this group's
		original = header.Copy(m, "", topic, kafka.Header{Key: header.FirstPlace, Value: []byte(place)})
	}
	original.Partition, original.Offset, original.Time = int(partition), int64(offset), time.Time{}
	if millis >= 0 {
		original.Time = time.UnixMilli(millis)
	}
	original.Headers = slices.DeleteFunc(original.Headers, func(h kafka.Header) bool {
		return slices.Contains([]string{
			header.DeadTopic, header.DeadPartition, header.DeadOffset, header.DeadGroup, header.DeadReason, header.DeadTime, header.DeadPlace,
		}, h.Key)
	})
	return Letter{
		Ref: Ref{m.Partition, m.Offset}, ID: string(id), Message: original,
		Group: text(header.DeadGroup), Reason: text(header.DeadReason), SentAt: m.Time,
	}, true
}

// Source is the same in every letter that one group sends for one message, as it
// does twice if it crashes before its commit.
type Source dedup.Fingerprint

// SourceOf returns the Source of group's letters for m.
func SourceOf(group string, m *kafka.Message) Source {
	return Source(dedup.FingerprintOf(
		[]byte(group), fmt.Appendf(nil, "%s/%d/%d/%d", m.Topic, m.Partition, m.Offset, m.Time.UnixMilli()), m.Key, m.Value))
}

func (l *Letter) source() Source { return SourceOf(l.Group, &l.Message) }
