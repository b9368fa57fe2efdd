package controller

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *script) setting(name, value string) Command {
	return Command{Configure: &Configure{Topic: s.id.Topic, ID: fmt.Sprint(s.index), Changes: []Change{{Name: name, Value: value}}}}
}

func TestAllowingUncleanElectionElectsAtOnce(t *testing.T) {
	s := newScript(t, false)
	s.fence(3, 2, 1)
	s.restart(3, false)
	if s.report(3, 1, 0, 0, 0); s.partition().Leader != NoLeader {
		t.Fatalf("%+v", s.partition())
	}
	if s.apply(s.setting("unclean.leader.election.enable", "TRUE")); s.partition().Leader != 3 {
		t.Errorf("%+v", s.partition())
	}
}

func TestLowerMinISREndsTheEligibilityOfThoseWhoLeft(t *testing.T) {
	s := newScript(t, false)
	s.fence(3, 2)
	s.apply(s.setting(MinISRSetting, "1")) // and node 1 acknowledges alone
	s.fence(1)
	s.restart(2, false)
	if s.report(2, 1, 0, 0, 0); s.partition().Leader != NoLeader {
		t.Errorf("%+v", s.partition())
	}
}

func TestDelayedCopyOfAChangeUndoesNoLaterOne(t *testing.T) {
	s := newScript(t, false)
	on := s.setting("unclean.leader.election.enable", "true")
	s.apply(on)
	s.apply(s.setting("unclean.leader.election.enable", "false"))
	if s.apply(on); s.image.Topics["orders"].Unclean {
		t.Error("it is on again")
	}
}

func TestInternalTopicsCannotBeMadeToLoseData(t *testing.T) {
	s := newScript(t, false)
	s.id.Topic = s.image.NewTopicID()
	s.apply(Command{CreateTopic: &CreateTopic{Name: OffsetsTopic, ID: s.id.Topic, Partitions: 1, Settings: InternalSettings()}})
	for name, value := range map[string]string{"cleanup.policy": "compact,delete", MinISRSetting: "1", "unclean.leader.election.enable": "true"} {
		if err := s.try(s.setting(name, value)); !errors.Is(err, kafka.InvalidConfiguration) {
			t.Errorf("%s: %v", name, err)
		}
	}
	reset := s.setting(SegmentBytesSetting, "2000")
	reset.Configure.Reset = true
	if s.apply(reset); !s.image.Topics[OffsetsTopic].Compact || *s.image.Topics[OffsetsTopic].SegmentBytes != 2000 {
		t.Errorf("%+v", s.image.Topics[OffsetsTopic].Settings)
	}
}

func TestDefaultsThatAreShownAreThoseInEffect(t *testing.T) {
	effect := func(s Settings) string {
		s = s.settle("orders", 3)
		before, maxBytes := s.Retention(time.Unix(1e9, 0))
		earliest, latest := s.TimeBounds(1e12)
		return fmt.Sprint(before, maxBytes, earliest, latest, s.Compaction(), s.MaxBatch(), s.Flush(), s.MinISR, s.Unclean, s.Compact, s.LogAppendTime, s.Codec)
	}
	for _, def := range TopicSettings {
		s, err := NewSettings(map[string]string{def.Name: def.Default})
		if err != nil || s.Given[def.Name] != def.Default || effect(s) != effect(Settings{}) {
			t.Errorf("%s=%s gives %s, %v", def.Name, def.Default, effect(s), err)
		}
	}
}

func FuzzSettings(f *testing.F) {
	for i, def := range TopicSettings {
		f.Add(uint8(i), int8(i%4), def.Default)
	}
	f.Add(uint8(19), int8(0), "NaN")
	f.Fuzz(func(t *testing.T, which uint8, op int8, value string) {
		s := newScript(t, false)
		c := s.setting(TopicSettings[int(which)%len(TopicSettings)].Name, value)
		c.Configure.Changes[0].Op = kmsg.IncrementalAlterConfigOp(op)
		checked, err := s.image.CheckSettings(c.Configure)
		if err != nil {
			if !errors.Is(err, kafka.InvalidConfiguration) && !errors.Is(err, kafka.InvalidRequest) {
				t.Fatal(err)
			}
			return
		}
		if s.apply(c); !maps.Equal(s.image.Topics["orders"].Given, checked.Given) {
			t.Errorf("%v was checked, and %v stored", checked.Given, s.image.Topics["orders"].Given)
		}
		if again, err := NewSettings(checked.Given); err != nil || !reflect.DeepEqual(again, checked) {
			t.Errorf("%v, as shown, cannot be set again: %v", checked.Given, err)
		}
		if earliest, latest := checked.TimeBounds(1e12); earliest > 1e12 || latest < 1e12 || checked.SegmentAge() <= 0 || checked.Compaction().Grace < 0 {
			t.Errorf("%v overflows", checked.Given)
		}
	})
}
