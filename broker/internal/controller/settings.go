package controller

import (
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/internal/record"
)

// MinSegmentBytes is the smallest size for a topic's segments.
const MinSegmentBytes = 1 << 10

const (
	never                  = math.MaxInt64
	defaultDeleteRetention = int64(24 * time.Hour / time.Millisecond)
	defaultSegmentMillis   = 7 * defaultDeleteRetention
	defaultMillisAhead     = int64(time.Hour / time.Millisecond)
	defaultDirtyRatio      = 0.5
)

// Settings are a topic's. The zero value keeps every record for ever.
type Settings struct {
	// Given has what was set, by Kafka's names. The other fields follow from it.
	// It is shared between images, and is replaced rather than changed.
	Given map[string]string `json:",omitempty"`
	// Changes has the ids of the latest Configure commands.
	Changes []string `json:",omitempty"`

	// MinISR is min.insync.replicas: 2 if 0, and at most as many as there are replicas.
	MinISR int `json:",omitempty"`
	// Unclean is unclean.leader.election.enable.
	Unclean bool `json:",omitempty"`
	// Compact and NoDelete are cleanup.policy: it has compact, and it lacks delete.
	Compact  bool `json:",omitempty"`
	NoDelete bool `json:",omitempty"`
	// LogAppendTime means that the broker's clock replaces the producer's.
	LogAppendTime bool `json:",omitempty"`

	// These are nil for the default.
	Codec                 *kafka.Compression `json:",omitempty"`
	DirtyRatio            *float64           `json:",omitempty"`
	RetentionMillis       *int64             `json:",omitempty"`
	RetentionBytes        *int64             `json:",omitempty"`
	DeleteRetentionMillis *int64             `json:",omitempty"`
	SegmentBytes          *int64             `json:",omitempty"`
	SegmentMillis         *int64             `json:",omitempty"`
	MaxMessageBytes       *int64             `json:",omitempty"`
	MillisBehind          *int64             `json:",omitempty"`
	MillisAhead           *int64             `json:",omitempty"`
	MinLagMillis          *int64             `json:",omitempty"`
	MaxLagMillis          *int64             `json:",omitempty"`
	FlushMessages         *int64             `json:",omitempty"`
	FlushMillis           *int64             `json:",omitempty"`
}

// InternalSettings keeps the segments small and the markers few, since a new coordinator reads them all.
func InternalSettings() Settings {
	s, _ := NewSettings(map[string]string{"cleanup.policy": "compact", SegmentBytesSetting: "4194304", "delete.retention.ms": "10000"}) // which are valid
	return s
}

// NewSettings takes settings by their names in Kafka. It accepts only what the
// broker will really do. Its error wraps kafka.InvalidConfiguration.
func NewSettings(given map[string]string) (Settings, error) {
	s := Settings{Given: maps.Clone(given)}
	for _, name := range sortedKeys(given) {
		def, err := findSetting(name)
		if err == nil {
			s.Given[name], err = def.apply(&s, given[name])
		}
		if err != nil {
			return Settings{}, err
		}
	}
	if least, most := or(s.MinLagMillis, 0), or(s.MaxLagMillis, never); least > most {
		return Settings{}, fmt.Errorf("min.compaction.lag.ms, %d, is above max.compaction.lag.ms, %d: %w", least, most, kafka.InvalidConfiguration)
	}
	return s, nil
}

func or[T int64 | float64](set *T, fallback T) T {
	if set == nil {
		return fallback
	}
	return *set
}

func duration(millis int64) time.Duration {
	return time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// Retention returns the time before which records may go, in Unix milliseconds,
// and the size beyond which they may, which is negative if there is none.
func (s *Settings) Retention(now time.Time) (before, maxBytes int64) {
	before, maxBytes = math.MinInt64, -1
	if s.NoDelete {
		return before, maxBytes
	}
	if millis := or(s.RetentionMillis, -1); millis >= 0 {
		before = now.UnixMilli() - millis
	}
	return before, or(s.RetentionBytes, -1)
}

// Compaction returns the policy for a topic that is compacted.
func (s *Settings) Compaction() log.Policy {
	return log.Policy{
		Grace:      duration(or(s.DeleteRetentionMillis, defaultDeleteRetention)),
		DirtyRatio: or(s.DirtyRatio, defaultDirtyRatio),
		MinLag:     duration(or(s.MinLagMillis, 0)),
		MaxLag:     duration(or(s.MaxLagMillis, never)),
	}
}

// SegmentAge is how long after its first record a segment counts as full. By
// default that never happens to a topic from which nothing is ever removed.
func (s *Settings) SegmentAge() time.Duration {
	switch millis := or(s.SegmentMillis, defaultSegmentMillis); {
	case s.Compact:
		return duration(min(millis, or(s.MaxLagMillis, never)))
	case s.SegmentMillis != nil, or(s.RetentionMillis, -1) >= 0, or(s.RetentionBytes, -1) >= 0:
		return duration(millis)
	}
	return duration(never)
}

// MaxBatch is the size of the largest batch that the topic takes.
func (s *Settings) MaxBatch() int {
	return int(min(or(s.MaxMessageBytes, log.MaxBatch), record.MaxDecompressed))
}

// TimeBounds returns the earliest and the latest timestamp that a producer may give a record.
func (s *Settings) TimeBounds(now int64) (earliest, latest int64) {
	return now - or(s.MillisBehind, never), now + min(or(s.MillisAhead, defaultMillisAhead), never-now)
}

// Flush reports whether the topic asks for syncs. It then gets one before each
// acknowledgement, even on a node that otherwise makes none.
func (s *Settings) Flush() bool {
	return min(or(s.FlushMessages, never), or(s.FlushMillis, never)) < never
}
