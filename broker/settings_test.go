package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// settingsRequest takes steps such as "a=1", "a+=x", "a-=x" and, to delete, "a".
func settingsRequest(steps ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, step := range steps {
		name, value, assigns := strings.Cut(step, "=")
		c := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(name, "+-"), Value: &value}
		switch {
		case !assigns:
			c.Op, c.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		case strings.HasSuffix(name, "+"):
			c.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(name, "-"):
			c.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		resource.Configs = append(resource.Configs, c)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func (r *rig) trySettings(node int, req *kmsg.IncrementalAlterConfigsRequest) error {
	r.Helper()
	return wire.Error(exactly[*kmsg.IncrementalAlterConfigsResponse](r, node, 1, req).Resources[0].ErrorCode)
}

// changeSettings asks the leader, for which the change then holds.
func (r *rig) changeSettings(steps ...string) {
	r.Helper()
	r.must(r.trySettings(r.leader(), settingsRequest(steps...)))
}

func (r *rig) settingsOf(node int, kind kmsg.ConfigResourceType, name string, names ...string) []kmsg.DescribeConfigsResponseResourceConfig {
	r.Helper()
	req := &kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: names}}}
	answer := exactly[*kmsg.DescribeConfigsResponse](r, node, 4, req).Resources[0]
	r.must(wire.Error(answer.ErrorCode))
	return answer.Configs
}

// expectGiven checks which of the topic's settings are not defaults.
func (r *rig) expectGiven(want ...string) {
	r.Helper()
	var got []string
	for _, c := range r.settingsOf(2, kmsg.ConfigResourceTypeTopic, topic) {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			got = append(got, c.Name+"="+*c.Value)
		}
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the topic has %q, want %q", got, want)
	}
}

func TestSettingsAreChangedAllOrNoneAndOutliveARestart(t *testing.T) {
	r := newRig(t)
	r.changeSettings("retention.ms= +05", "cleanup.policy+=compact", "segment.ms=9")
	r.changeSettings("cleanup.policy-=delete", "segment.ms")
	r.expect(r.trySettings(1, settingsRequest("retention.ms=7", "preallocate=true")), kafka.InvalidConfiguration)
	r.expect(r.trySettings(1, settingsRequest("retention.ms=7", "retention.ms=8")), kafka.InvalidRequest)
	trial := settingsRequest("retention.ms=7")
	trial.ValidateOnly = true
	r.must(r.trySettings(3, trial))
	r.killAll()
	r.restart()
	r.expectGiven("cleanup.policy=compact", "retention.ms=5")

	whole := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.ms", Value: new("9")}},
	}}}
	r.must(wire.Error(exactly[*kmsg.AlterConfigsResponse](r, 1, 2, whole).Resources[0].ErrorCode))
	r.expectGiven("segment.ms=9")
}

func TestConcurrentChangesOfDifferentSettingsAllHold(t *testing.T) {
	r := newRig(t)
	steps := []string{"delete.retention.ms=1", "max.message.bytes=2", "retention.bytes=3", "retention.ms=4", "segment.bytes=5000", "segment.ms=6"}
	var changes sync.WaitGroup
	for i, step := range steps {
		call := r.dial(i%3+1).Send(settingsRequest(step), time.Now().Add(patience))
		changes.Go(func() { _, _ = call.Result() })
	}
	changes.Wait()
	r.expectGiven(steps...)
}

func TestSettingsTellWhereTheyComeFrom(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.SegmentBytes, c.ReplicaLagTime = 5000, 7*time.Second })
	r.changeSettings("segment.bytes=6000")
	var got []string
	for _, c := range slices.Concat(r.settingsOf(1, kmsg.ConfigResourceTypeTopic, topic, "segment.bytes", "min.insync.replicas"), r.settingsOf(2, kmsg.ConfigResourceTypeBroker, "2", "onceward.no.sync", "replica.lag.time.max.ms")) {
		got = append(got, fmt.Sprint(c.Name, "=", *c.Value, " ", c.ConfigType, " ", c.ReadOnly))
		for _, s := range c.ConfigSynonyms {
			got = append(got, fmt.Sprint(" ", s.Name, "=", *s.Value, " ", s.Source))
		}
	}
	if want := []string{
		"min.insync.replicas=2 INT false", " min.insync.replicas=2 DEFAULT_CONFIG",
		"segment.bytes=6000 INT false", " segment.bytes=6000 DYNAMIC_TOPIC_CONFIG", " log.segment.bytes=5000 STATIC_BROKER_CONFIG", " log.segment.bytes=67108864 DEFAULT_CONFIG",
		"onceward.no.sync=true BOOLEAN true", " onceward.no.sync=true STATIC_BROKER_CONFIG",
		"replica.lag.time.max.ms=7000 LONG true", " replica.lag.time.max.ms=7000 STATIC_BROKER_CONFIG",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestChangedMinISRHoldsAtOnce(t *testing.T) {
	r := newRig(t)
	leader, away, _ := r.roles()
	r.Kill(away)
	r.settle()
	r.store(0, 0, "a")
	r.changeSettings("min.insync.replicas=3")
	_, err := r.produce(leader, produceRequest(-1, patience, batchOf(1, 1, "b")))
	r.expect(err, kafka.NotEnoughReplicas)
	r.changeSettings("min.insync.replicas")
	r.store(1, 1, "b")
}

func TestRaisedSizeLimitHoldsForFollowersToo(t *testing.T) {
	r := newRig(t)
	large := strings.Repeat("x", 5<<20)
	r.changeSettings("max.message.bytes=6000000")
	r.store(0, 0, large)
	r.changeSettings("max.message.bytes=100")
	_, err := r.produce(r.leader(), produceRequest(-1, patience, batchOf(1, 1, large[:100])))
	r.expect(err, kafka.MessageSizeTooLarge)
	r.expectReplicas(large)
}

func TestRetryIsToldTheAppendTimeOfItsFirstCopy(t *testing.T) {
	r := newRig(t)
	r.changeSettings("message.timestamp.type=LogAppendTime", "compression.type=lz4")
	before := time.Now().UnixMilli()
	send := func() int64 {
		return ask[*kmsg.ProduceResponse](r, r.leader(), produceRequest(-1, patience, batchOf(1, 0, "a"))).Topics[0].Partitions[0].LogAppendTime
	}
	first := send()
	r.until(func() bool { return time.Now().UnixMilli() > first })
	stored := record.Batch(ask[*kmsg.FetchResponse](r, r.leader(), fetchRequest(0, anyEpoch)).Topics[0].Partitions[0].RecordBatches)
	if again := send(); first < before || again != first || stored.MaxTimestamp() != first || stored.Codec() != kafka.Lz4 {
		t.Errorf("from %d on: told %d and %d, and stored %d under %v", before, first, again, stored.MaxTimestamp(), stored.Codec())
	}
	r.expectLog("a")
}

func TestTopicThatAsksForSyncsGetsThemUnderNoSync(t *testing.T) {
	r := newRig(t)
	r.changeSettings("flush.messages=1")
	for node := range 3 {
		r.settingsOf(node+1, kmsg.ConfigResourceTypeTopic, topic) // after which it has heard
	}
	values := r.fill(3)
	r.PowerLoss()
	r.restart()
	r.expectReplicas(values...)
}

func TestQuietTopicIsCleanedOnceItsSettingsSaySo(t *testing.T) {
	t.Run("by age", func(t *testing.T) {
		r := newRig(t)
		r.fill(2)
		r.changeSettings("retention.ms=1000")
		r.until(func() bool { return r.earliest() == 2 })
	})
	t.Run("by size", func(t *testing.T) {
		r := newRig(t)
		r.fill(2)
		r.changeSettings("segment.ms=1", "retention.bytes=1")
		r.until(func() bool { return len(r.files(r.leader(), orderLogs+"*/*.log")) == 2 })
		r.store(2, 2, "c")
		r.until(func() bool { return r.earliest() == 2 })
	})
	t.Run("by key", func(t *testing.T) {
		r := newRig(t)
		r.put(-1, "k", []byte("old"))
		r.put(-1, "k", []byte("new"))
		r.changeSettings("cleanup.policy=compact", "max.compaction.lag.ms=1")
		r.until(func() bool { return slices.Equal(r.onDisk(r.leader()), []string{"new"}) })
	})
}
