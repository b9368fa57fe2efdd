package differential_test

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// exception is a way in which we answer unlike Kafka on purpose.
type exception struct {
	key kmsg.Key
	// request is a pattern for the step's version, notes and fields.
	request string
	// ours and kafka are the two error codes. An empty one stands for any, and two for the same.
	ours, kafka string
	reason      string
}

const thrown = "UNKNOWN_SERVER_ERROR"

var exceptions = []*exception{
	{kmsg.Produce, `"(unknown codec|records cut short|wrong offset, compressed)"`, "INVALID_RECORD", thrown, "Kafka's decoder throws."},
	{kmsg.Produce, `"unknown codec" "wrong node"`, "NOT_LEADER_FOR_PARTITION", thrown, "Likewise, before it looks for the leader."},
	{kmsg.Fetch, `PartitionMaxBytes:-1`, "", thrown, "Kafka throws on a negative limit. We serve the first batch, as under a limit of 0."},
	{kmsg.DescribeTopicPartitions, `\{\}`, "INVALID_TOPIC_EXCEPTION", thrown, "Kafka throws on an empty name."},
	{kmsg.Produce, `"wrong offset"`, "INVALID_RECORD", noError, "Kafka stores the record at an offset outside its batch, so that a consumer skips others."},
	{kmsg.Produce, `"gap in an empty partition"`, "OUT_OF_ORDER_SEQUENCE_NUMBER", noError, "The batch may have overtaken the first, which would then be lost."},
	{kmsg.Produce, `"gap before a transaction's first batch"`, "OUT_OF_ORDER_SEQUENCE_NUMBER", noError, "Likewise, since a first batch can be refused for a moment."},
	{kmsg.InitProducerID, `"other epoch during a transaction"`, "PRODUCER_FENCED", noError, "Kafka aborts before it checks the epoch, so a fenced producer can fence its successor."},
	{kmsg.InitProducerID, `"last epoch after a transaction"`, "PRODUCER_FENCED", noError, "Kafka takes it for a retry, and hands out an epoch that is in use."},
	{kmsg.ListOffsets, `"newest record after a deletion"`, "", "", "Kafka may name a deleted record, and a consumer that goes there is reset."},
	{kmsg.Fetch, `v1[1-3] .*"wrong node"`, "NOT_LEADER_FOR_PARTITION", "", "Only leaders serve clients. Kafka's followers do too (KIP-392), but only a leader would send a client to one."},
}

func excuse(ours, kafka step) *exception {
	for _, e := range exceptions {
		if e.ours == "" && e.kafka == "" && !slices.Equal(ours.codes, kafka.codes) {
			continue
		}
		if e.key == ours.key && hasCode(ours, e.ours) && hasCode(kafka, e.kafka) &&
			regexp.MustCompile(e.request).MatchString(ours.String()) {
			return e
		}
	}
	return nil
}

func hasCode(s step, code string) bool { return code == "" || slices.Contains(s.codes, code) }
