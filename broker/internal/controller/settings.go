package controller

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
)

// MinSegmentBytes is the smallest size for a topic's segments.
const MinSegmentBytes = 1 << 10

// Settings are a topic's. The zero value keeps every record for ever.
type Settings struct {
	// MinISR is min.insync.replicas: 2 if 0, or as many as there are replicas.
	MinISR int `json:",omitempty"`
	// Unclean is unclean.leader.election.enable.
	Unclean bool `json:",omitempty"`
	// Compact and CompactOnly are cleanup.policy: it has compact, and it lacks delete.
	Compact     bool `json:",omitempty"`
	CompactOnly bool `json:",omitempty"`
	// These are nil for the default.
	RetentionMillis       *int64 `json:",omitempty"`
	RetentionBytes        *int64 `json:",omitempty"`
	DeleteRetentionMillis *int64 `json:",omitempty"`
	SegmentBytes          *int64 `json:",omitempty"`
}

// InternalSettings keeps the segments small, since a new coordinator reads the last one in full.
func InternalSettings() Settings {
	return Settings{Compact: true, CompactOnly: true, SegmentBytes: new(int64(4 << 20))}
}

// Set takes a setting by its name in Kafka. It accepts only what the broker will really do.
func (s *Settings) Set(name, value string) error {
	n, notNumber := strconv.ParseInt(value, 10, 64)
	number := func(to **int64, least int64) bool {
		*to = &n
		return notNumber == nil && n >= least
	}
	var ok bool
	switch name {
	case "min.insync.replicas":
		s.MinISR, ok = int(n), notNumber == nil && n > 0 && n < math.MaxInt16
	case "unclean.leader.election.enable":
		s.Unclean = strings.EqualFold(value, "true")
		ok = s.Unclean || strings.EqualFold(value, "false")
	case "cleanup.policy":
		policy := strings.ReplaceAll(value, " ", "")
		s.CompactOnly = policy == "compact"
		s.Compact = s.CompactOnly || policy == "compact,delete" || policy == "delete,compact"
		ok = s.Compact || policy == "delete"
	case "retention.ms":
		ok = number(&s.RetentionMillis, -1)
	case "retention.bytes":
		ok = number(&s.RetentionBytes, -1)
	case "delete.retention.ms":
		ok = number(&s.DeleteRetentionMillis, 0)
	case "segment.bytes":
		ok = number(&s.SegmentBytes, MinSegmentBytes)
	default:
		return fmt.Errorf("the broker has no topic setting %.100q: %w", name, kafka.InvalidConfiguration)
	}
	if !ok {
		return fmt.Errorf("%s cannot be %.100q: %w", name, value, kafka.InvalidConfiguration)
	}
	return nil
}

// Retention returns the time before which records may go, in Unix milliseconds,
// and the size beyond which they may, which is negative if there is none.
func (s *Settings) Retention(now time.Time) (before, maxBytes int64) {
	before, maxBytes = math.MinInt64, -1
	if s.CompactOnly {
		return before, maxBytes
	}
	if s.RetentionMillis != nil && *s.RetentionMillis >= 0 {
		before = now.UnixMilli() - *s.RetentionMillis
	}
	if s.RetentionBytes != nil {
		maxBytes = *s.RetentionBytes
	}
	return before, maxBytes
}

// Grace is how long compaction keeps tombstones and markers.
func (s *Settings) Grace() time.Duration {
	if s.DeleteRetentionMillis == nil {
		return 24 * time.Hour
	}
	return time.Duration(min(*s.DeleteRetentionMillis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
