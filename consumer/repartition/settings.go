package repartition

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/admin"
)

const (
	cleanupPolicy  = "cleanup.policy"
	messageBytes   = "max.message.bytes"
	retentionBytes = "retention.bytes"
	retentionTime  = "retention.ms"
	segmentBytes   = "segment.bytes"
	timestampType  = "message.timestamp.type"
	createTime     = "CreateTime"

	// headerRoom is more than the headers of a copy add to a message.
	headerRoom = 1024
	// A producer takes no limit for its batches beyond these.
	leastBatchBytes, mostBatchBytes = 128, 64 << 20
)

// ageLimits refuse old messages. Kafka had the second until 4.0.
var ageLimits = [...]string{"message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"}

// settings are all those in force for a topic.
type settings map[string]admin.Setting

// limit returns a numeric setting, with the largest number for none.
func (s settings) limit(name string) int64 {
	if n, err := strconv.ParseInt(s[name].Value, 10, 64); err == nil && n >= 0 {
		return n
	}
	return math.MaxInt64
}

func (s settings) cleansBy(policy string) bool {
	return strings.Contains(s[cleanupPolicy].Value, policy)
}

// retention is limit, for a setting that counts only if the topic deletes.
func (s settings) retention(name string) int64 {
	if !s.cleansBy("delete") {
		return math.MaxInt64
	}
	return s.limit(name)
}

// batchBytes is the largest batch that the topic takes.
func (s settings) batchBytes() int {
	return max(int(min(s.limit(messageBytes), s.limit(segmentBytes), mostBatchBytes)), leastBatchBytes)
}

// inherit returns what to set on a destination: the source's own settings, but
// for those that would refuse, restamp or remove copies.
func (s settings) inherit() map[string]string {
	own := map[string]string{}
	for name, setting := range s {
		if setting.Own && !strings.HasSuffix(name, ".throttled.replicas") { // those name the source's partitions
			own[name] = setting.Value
		}
	}
	set := func(name string, n int64) { own[name] = strconv.FormatInt(n, 10) }
	batch := min(s.limit(messageBytes), math.MaxInt32-headerRoom) + headerRoom
	set(messageBytes, batch)
	if batch = min(batch, mostBatchBytes); s.limit(segmentBytes) < batch { // a batch must fit a segment too
		set(segmentBytes, batch)
	}
	if s.limit(retentionBytes) < math.MaxInt64 {
		// No number is safe: copies are larger, and may gather in one partition.
		set(retentionBytes, -1)
	}
	if s[timestampType].Value != createTime {
		own[timestampType] = createTime
	}
	for _, name := range ageLimits {
		if s.limit(name) < math.MaxInt64 {
			set(name, math.MaxInt64)
		}
	}
	return own
}

// keeps says in which ways a destination with these settings would not keep what the source
// has. merged is how many source partitions' worth of messages each of its own gets.
func (s settings) keeps(source settings, merged int64) error {
	var problems []error
	refuse := func(name, harm, remedy string) {
		problems = append(problems, fmt.Errorf("its %s is %s, which would %s: set it to %s", name, s[name].Value, harm, remedy))
	}
	if s[timestampType].Value != createTime {
		refuse(timestampType, "replace the messages' times", createTime)
	}
	if s.cleansBy("compact") && !source.cleansBy("compact") {
		refuse(cleanupPolicy, "remove messages that the source keeps", source[cleanupPolicy].Value)
	}
	for name, factor := range map[string]int64{retentionTime: 1, retentionBytes: merged} {
		if has, needs := s.retention(name), source.retention(name); has < math.MaxInt64 && has/factor < needs {
			remedy := "-1"
			if needs < math.MaxInt64/factor {
				remedy = fmt.Sprint(needs*factor, " or more")
			}
			refuse(name, "remove messages that the source keeps", remedy)
		}
	}
	return errors.Join(problems...)
}
