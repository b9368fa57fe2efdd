package controller

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
)

// The settings whose default depends on the topic or the node.
const (
	MinISRSetting       = "min.insync.replicas"
	SegmentBytesSetting = "segment.bytes"
)

// kafkaIndexBytes is Kafka's default limit for a segment's index. Ours has none.
const kafkaIndexBytes = 10 << 20

// TopicSettings lists all of Kafka 4.1's settings for a topic. It must not be changed.
var TopicSettings = []Setting{
	{"cleanup.policy", "log.cleanup.policy", "delete", listOf([]string{"compact", "delete"}, func(s *Settings, items []string) {
		s.Compact, s.NoDelete = slices.Contains(items, "compact"), !slices.Contains(items, "delete")
	})},
	{"compression.gzip.level", "compression.gzip.level", "-1", fixed(integer(math.MinInt32, nil))},
	{"compression.lz4.level", "compression.lz4.level", "9", fixed(integer(math.MinInt32, nil))},
	{"compression.type", "compression.type", "producer", oneOf([]string{"uncompressed", "gzip", "snappy", "lz4", "zstd", "producer"}, func(s *Settings, i int) {
		if codec := kafka.Compression(i); codec <= kafka.Zstd {
			s.Codec = &codec
		}
	})},
	{"compression.zstd.level", "compression.zstd.level", "3", fixed(integer(math.MinInt32, nil))},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", decimal(defaultDeleteRetention), long(0, func(s *Settings, n int64) { s.DeleteRetentionMillis = &n })},
	{"file.delete.delay.ms", "log.segment.delete.delay.ms", "0", fixed(long(0, nil))},
	{"flush.messages", "log.flush.interval.messages", decimal(never), long(1, func(s *Settings, n int64) { s.FlushMessages = &n })},
	{"flush.ms", "log.flush.interval.ms", decimal(never), long(0, func(s *Settings, n int64) { s.FlushMillis = &n })},
	{"follower.replication.throttled.replicas", "", "", fixed(listOf(nil, nil))},
	{"index.interval.bytes", "log.index.interval.bytes", decimal(log.MarkSpacing), fixed(integer(0, nil))},
	{"leader.replication.throttled.replicas", "", "", fixed(listOf(nil, nil))},
	{"local.retention.bytes", "log.local.retention.bytes", "-2", fixed(long(-2, nil))},
	{"local.retention.ms", "log.local.retention.ms", "-2", fixed(long(-2, nil))},
	{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", decimal(never), long(1, func(s *Settings, n int64) { s.MaxLagMillis = &n })},
	{"max.message.bytes", "message.max.bytes", decimal(log.MaxBatch), integer(0, func(s *Settings, n int64) { s.MaxMessageBytes = &n })},
	{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", decimal(defaultMillisAhead), long(0, func(s *Settings, n int64) { s.MillisAhead = &n })},
	{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", decimal(never), long(0, func(s *Settings, n int64) { s.MillisBehind = &n })},
	{"message.timestamp.type", "log.message.timestamp.type", "CreateTime", oneOf([]string{"CreateTime", "LogAppendTime"}, func(s *Settings, i int) { s.LogAppendTime = i == 1 })},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", fmt.Sprint(defaultDirtyRatio), fraction(func(s *Settings, f float64) { s.DirtyRatio = &f })},
	{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", long(0, func(s *Settings, n int64) { s.MinLagMillis = &n })},
	{MinISRSetting, MinISRSetting, decimal(defaultMinISR), integer(1, func(s *Settings, n int64) { s.MinISR = int(n) })},
	{"preallocate", "log.preallocate", "false", fixed(boolean(nil))},
	{"remote.log.copy.disable", "", "false", fixed(boolean(nil))},
	{"remote.log.delete.on.disable", "", "false", fixed(boolean(nil))},
	{"remote.storage.enable", "", "false", fixed(boolean(nil))},
	{"retention.bytes", "log.retention.bytes", "-1", long(math.MinInt64, func(s *Settings, n int64) { s.RetentionBytes = &n })},
	{"retention.ms", "log.retention.ms", "-1", long(-1, func(s *Settings, n int64) { s.RetentionMillis = &n })},
	{SegmentBytesSetting, "log.segment.bytes", decimal(log.DefaultSegmentBytes), integer(MinSegmentBytes, func(s *Settings, n int64) { s.SegmentBytes = &n })},
	{"segment.index.bytes", "log.index.size.max.bytes", decimal(kafkaIndexBytes), integer(kafkaIndexBytes, nil)},
	{"segment.jitter.ms", "log.roll.jitter.ms", "0", fixed(long(0, nil))},
	{"segment.ms", "log.roll.ms", decimal(defaultSegmentMillis), long(1, func(s *Settings, n int64) { s.SegmentMillis = &n })},
	{"unclean.leader.election.enable", "unclean.leader.election.enable", "false", boolean(func(s *Settings, on bool) { s.Unclean = on })},
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func findSetting(name string) (*Setting, error) {
	i := slices.IndexFunc(TopicSettings, func(def Setting) bool { return def.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no topic setting %.100q: %w", name, kafka.InvalidConfiguration)
	}
	return &TopicSettings[i], nil
}
