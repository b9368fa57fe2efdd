package differential_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const noError, hungUp = "NONE", "(connection closed)"

// step is one request and its answer, as text.
type step struct {
	key             kmsg.Key
	version         int16
	notes           []string
	request, answer string
	codes           []string
}

func (s step) String() string {
	return fmt.Sprintf("%s v%d %q %s", s.key.Name(), s.version, s.notes, s.request)
}

func (s step) succeeded() bool { return slices.Equal(s.codes, []string{noError}) }

// readOnly are the requests that change nothing.
var readOnly = []kmsg.Key{
	kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata, kmsg.OffsetFetch, kmsg.OffsetForLeaderEpoch, kmsg.FindCoordinator, kmsg.Heartbeat,
	kmsg.ApiVersions, kmsg.DescribeConfigs, kmsg.DescribeCluster, kmsg.DescribeLogDirs, kmsg.DescribeProducers, kmsg.ListGroups,
	kmsg.ListTransactions, kmsg.ListPartitionReassignments, kmsg.DescribeTopicPartitions, kmsg.DescribeQuorum, kmsg.SASLHandshake, kmsg.SASLAuthenticate,
}

// verdict is the outcome of comparing the steps of one move.
type verdict struct {
	// alike are our steps that Kafka answered in the same way.
	alike    []step
	excused  []*exception
	problems []string
	// parted means that the clusters' states may differ from here on.
	parted bool
}

func compare(ours, kafka []step) (v verdict) {
	for i := 0; i < max(len(ours), len(kafka)) && !v.parted; i++ {
		if i >= min(len(ours), len(kafka)) || ours[i].String() != kafka[i].String() {
			v.problems, v.parted = append(v.problems, fmt.Sprintf("the streams part:\n ours: %s\nKafka: %s", ours[i:], kafka[i:])), true
			break
		}
		o, k := ours[i], kafka[i]
		if o.answer == k.answer {
			v.alike = append(v.alike, o)
			continue
		}
		if e := excuse(o, k); e != nil {
			v.excused = append(v.excused, e)
		} else {
			v.problems = append(v.problems, fmt.Sprintf("%s\n ours: %s\nKafka: %s", o, o.answer, k.answer))
		}
		v.parted = !slices.Contains(readOnly, o.key) && (o.succeeded() || k.succeeded())
	}
	return v
}

func transcript(steps []step) string {
	var text strings.Builder
	for i, s := range steps {
		fmt.Fprintf(&text, "%4d %s\n  -> %s\n", i, s, s.answer)
	}
	return text.String()
}
