package server

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

type (
	config  = kmsg.DescribeConfigsResponseResourceConfig
	synonym = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

func (s *Server) describeConfigs(from caller, req *kmsg.DescribeConfigsRequest) reply {
	return s.admin(from, 0, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
		for _, want := range req.Resources {
			configs, err := find.configs(want.ResourceType, want.ResourceName)
			configs = slices.DeleteFunc(configs, func(c config) bool { return len(want.ConfigNames) > 0 && !slices.Contains(want.ConfigNames, c.Name) })
			for i := 0; !req.IncludeSynonyms && i < len(configs); i++ {
				configs[i].ConfigSynonyms = nil
			}
			resp.Resources = append(resp.Resources, kmsg.DescribeConfigsResponseResource{
				ResourceType: want.ResourceType, ResourceName: want.ResourceName, Configs: configs, ErrorCode: code(err), ErrorMessage: message(err),
			})
		}
		return resp
	})
}

func (l *lookup) configs(kind kmsg.ConfigResourceType, name string) ([]config, error) {
	switch {
	case kind == kmsg.ConfigResourceTypeTopic:
		t, err := l.namedTopic(name)
		if err != nil {
			return nil, err
		}
		return l.topicConfigs(t), nil
	case kind != kmsg.ConfigResourceTypeBroker:
		return nil, fmt.Errorf("only topics and brokers have settings here, and resources of type %d do not: %w", kind, kafka.InvalidRequest)
	case name == "": // which asks for what was changed for all brokers while they ran
		return nil, nil
	case name != strconv.Itoa(int(l.Self)):
		return nil, fmt.Errorf("this is broker %d, and not %.100q: %w", l.Self, name, kafka.InvalidRequest)
	}
	return l.brokerConfigs(), nil
}

// newConfig takes the value from the first source.
func newConfig(name string, kind kmsg.ConfigType, sources ...synonym) config {
	first := sources[0]
	return config{
		Name: name, Value: first.Value, Source: first.Source, IsDefault: first.Source == kmsg.ConfigSourceDefaultConfig, ConfigType: kind,
		ConfigSynonyms: slices.DeleteFunc(sources, func(s synonym) bool { return s.Name == "" }),
	}
}

// defaults returns where a topic's setting comes from unless it is given, nearest first.
func (l *lookup) defaults(def controller.Setting, minISR int) []synonym {
	sources := []synonym{{Name: def.Synonym, Value: &def.Default, Source: kmsg.ConfigSourceDefaultConfig}}
	switch size := l.Replicas.SegmentBytes; {
	case def.Name == controller.MinISRSetting:
		def.Default = strconv.Itoa(minISR)
	case def.Name == controller.SegmentBytesSetting && size != 0:
		return slices.Insert(sources, 0, synonym{Name: def.Synonym, Value: new(fmt.Sprint(size)), Source: kmsg.ConfigSourceStaticBrokerConfig})
	}
	return sources
}

func (l *lookup) topicConfigs(t *controller.Topic) (configs []config) {
	for _, def := range controller.TopicSettings {
		sources := l.defaults(def, t.MinISR)
		if value, given := t.Given[def.Name]; given {
			sources = slices.Insert(l.defaults(def, l.view.DefaultMinISR()), 0, synonym{Name: def.Name, Value: &value, Source: kmsg.ConfigSourceDynamicTopicConfig})
		}
		configs = append(configs, newConfig(def.Name, def.Type, sources...))
	}
	return configs
}

// brokerConfigs are all read-only, since a node takes its settings when it starts.
func (l *lookup) brokerConfigs() (configs []config) {
	add := func(name string, kind kmsg.ConfigType, source kmsg.ConfigSource, value string) {
		configs = append(configs, newConfig(name, kind, synonym{Name: name, Value: &value, Source: source}))
	}
	const static, fixed = kmsg.ConfigSourceStaticBrokerConfig, kmsg.ConfigSourceDefaultConfig
	replicas := strconv.Itoa(l.view.DefaultReplicas())
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, fixed, "true")
	add("broker.id", kmsg.ConfigTypeInt, static, fmt.Sprint(l.Self))
	add("broker.session.timeout.ms", kmsg.ConfigTypeInt, static, fmt.Sprint(l.Quorum.SessionTimeout.Milliseconds()))
	add("default.replication.factor", kmsg.ConfigTypeInt, fixed, replicas)
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, fixed, "true")
	add("node.id", kmsg.ConfigTypeInt, static, fmt.Sprint(l.Self))
	add("num.partitions", kmsg.ConfigTypeInt, fixed, strconv.Itoa(defaultPartitions))
	add("offsets.topic.num.partitions", kmsg.ConfigTypeInt, fixed, strconv.Itoa(controller.Shards))
	add("offsets.topic.replication.factor", kmsg.ConfigTypeShort, fixed, replicas)
	add("onceward.no.sync", kmsg.ConfigTypeBoolean, static, strconv.FormatBool(l.Replicas.NoSync))
	add("replica.lag.time.max.ms", kmsg.ConfigTypeLong, static, fmt.Sprint(l.Replicas.LagTime.Milliseconds()))
	add("transaction.state.log.min.isr", kmsg.ConfigTypeInt, fixed, strconv.Itoa(l.view.DefaultMinISR()))
	add("transaction.state.log.num.partitions", kmsg.ConfigTypeInt, fixed, strconv.Itoa(controller.Shards))
	add("transaction.state.log.replication.factor", kmsg.ConfigTypeShort, fixed, replicas)
	for _, def := range controller.TopicSettings {
		if def.Synonym != "" {
			configs = append(configs, newConfig(def.Synonym, def.Type, l.defaults(def, l.view.DefaultMinISR())...))
		}
	}
	for i := range configs {
		configs[i].ReadOnly = true
	}
	slices.SortFunc(configs, func(a, b config) int { return cmp.Compare(a.Name, b.Name) })
	return configs
}
