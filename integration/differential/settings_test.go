package differential_test

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type setting struct {
	name      string
	good, bad []string
}

// settings has no good value under which Kafka would delete or compact records at a time of its choosing,
// and no codec, under which the sizes of batches would differ.
var settings = []setting{
	{"cleanup.policy", []string{"delete", "compact", "compact,delete"}, []string{"Compact", "none"}},
	{"retention.ms", []string{"-1", "86400000", " 604800000"}, []string{"-2", "1.5", ""}},
	{"retention.bytes", []string{"-1", "1073741824"}, []string{"1g"}},
	{"delete.retention.ms", []string{"0", "86400000"}, []string{"-1"}},
	{"segment.bytes", []string{"16777216"}, []string{"13", "4294967296"}},
	{"min.insync.replicas", []string{"1", "2", "3"}, []string{"0", "two"}},
	{"unclean.leader.election.enable", []string{"false", "true", "TRUE"}, []string{"1", "yes"}},
	{"max.message.bytes", []string{"100", "1048588"}, []string{"-1"}},
	{"message.timestamp.type", []string{"CreateTime", "LogAppendTime"}, []string{"createtime"}},
	{"compression.type", []string{"producer", "uncompressed"}, []string{"brotli"}},
}

func (s *session) drawSetting() (name string, value *string) {
	drawn := pick(s, settings...)
	switch {
	case s.odd(4, "unknown setting"):
		return "no.such.setting", new("1")
	case s.odd(4, "null value"):
		return drawn.name, nil
	case s.odd(12, "bad value"):
		return drawn.name, new(pick(s, drawn.bad...))
	}
	return drawn.name, new(pick(s, drawn.good...))
}

func (s *session) drawResourceType() kmsg.ConfigResourceType {
	return mostly(s, kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeUnknown)
}

func (s *session) describeConfigs() {
	want := kmsg.DescribeConfigsRequestResource{ResourceType: s.drawResourceType(), ResourceName: s.drawName()}
	if s.chance(50) {
		want.ConfigNames = []string{pick(s, settings...).name, mostly(s, pick(s, settings...).name, "no.such.setting")}
	}
	node := s.anyNode()
	if s.odd(15, "of a broker") {
		want = kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: pick(s, strconv.Itoa(int(node)), "9", "one"), ConfigNames: []string{"min.insync.replicas"},
		}
	}
	s.ask(node, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{want}, IncludeSynonyms: s.chance(30)})
}

// alterConfigs, like its incremental form, names no topic twice: Kafka never answers that.
func (s *session) alterConfigs() {
	want := kmsg.AlterConfigsRequestResource{ResourceType: s.drawResourceType(), ResourceName: s.drawName()}
	for range s.rng.IntN(3) {
		name, value := s.drawSetting()
		want.Configs = append(want.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	req := &kmsg.AlterConfigsRequest{ValidateOnly: s.chance(20), Resources: []kmsg.AlterConfigsRequestResource{want}}
	s.alter(req, want.ResourceName)
}

func (s *session) incrementalAlterConfigs() {
	want := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: s.drawResourceType(), ResourceName: s.drawName()}
	for range 1 + s.rng.IntN(2) {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: mostly(s, pick[kmsg.IncrementalAlterConfigOp](s, 0, 0, 1), 2, 3)}
		if change.Name, change.Value = s.drawSetting(); s.chance(15) {
			change.Name, change.Value = "cleanup.policy", new("compact")
			change.Op = pick(s, kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract)
		}
		if change.Op >= kmsg.IncrementalAlterConfigOpAppend {
			want.ResourceName = s.drawTopic().name
		}
		want.Configs = append(want.Configs, change)
	}
	req := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: s.chance(20), Resources: []kmsg.IncrementalAlterConfigsRequestResource{want}}
	s.alter(req, want.ResourceName)
}

func (s *session) alter(req kmsg.Request, topic string) {
	if s.ask(s.anyNode(), req); s.succeeded() {
		s.awaitMetadata()
		s.ask(s.anyNode(), describeTopicConfigs(topic))
	}
}

func describeTopicConfigs(topic string, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: names,
	}}}
}

func (s *session) barrierTopic() string { return "barrier-" + s.prefix }

// awaitMetadata returns once every node has acted on all changes so far. A Kafka
// node shows a change before it acts on it, but acts before it shows a later one.
// So this makes two more, and waits for each to show.
func (s *session) awaitMetadata() {
	const name = "delete.retention.ms"
	for range 2 {
		s.barriers++
		value := strconv.Itoa(s.barriers)
		s.peek(1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.barrierTopic(),
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}}})
		for node := range int32(nodes) {
			s.await("metadata to spread", func() bool {
				shown := s.peek(node+1, describeTopicConfigs(s.barrierTopic(), name)).(*kmsg.DescribeConfigsResponse).Resources[0].Configs
				return len(shown) == 1 && *shown[0].Value == value
			})
		}
	}
}
