package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// rememberedChanges is how many later changes of a topic a delayed copy of a command cannot undo.
	rememberedChanges = 16
	maxChanges        = 64
)

// Configure changes some of a topic's settings, all or none.
type Configure struct {
	Topic TopicID
	// ID is random, and made by the proposer.
	ID string
	// Reset first returns all settings to their defaults.
	Reset   bool `json:",omitempty"`
	Changes []Change
}

// Change is one step of IncrementalAlterConfigs.
type Change struct {
	Op    kmsg.IncrementalAlterConfigOp
	Name  string
	Value string
}

// CheckSettings returns why c would be refused, or the settings that it would leave.
func (m *Image) CheckSettings(c *Configure) (Settings, error) {
	t := m.TopicByID(c.Topic)
	if t == nil {
		return Settings{}, kafka.UnknownTopicOrPartition
	}
	changed, err := c.Apply(t.Given)
	if err != nil || !Internal(t.Name) {
		return changed, err
	}
	given := changed.Given
	for name, value := range InternalSettings().Given {
		given[name] = cmp.Or(given[name], value)
	}
	for _, name := range sortedKeys(given) {
		if !slices.Contains(tunable, name) && (name != "cleanup.policy" || given[name] != "compact") {
			return Settings{}, fmt.Errorf("of %s, only %s can be changed: %w", t.Name, strings.Join(tunable, ", "), kafka.InvalidConfiguration)
		}
	}
	return NewSettings(given)
}

// tunable lists the settings by which an internal topic cannot be made to lose data.
var tunable = []string{SegmentBytesSetting, "segment.ms", "delete.retention.ms", "min.cleanable.dirty.ratio", "max.compaction.lag.ms"}

func (c Change) apply(given map[string]string) error {
	if max(len(c.Name), len(c.Value)) > maxSettingBytes {
		return fmt.Errorf("the name or value of %.100q exceeds the limit of %d bytes: %w", c.Name, maxSettingBytes, kafka.InvalidConfiguration)
	}
	switch c.Op {
	case kmsg.IncrementalAlterConfigOpSet:
		given[c.Name] = c.Value
	case kmsg.IncrementalAlterConfigOpDelete:
		delete(given, c.Name)
	case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
		return c.applyToList(given)
	default:
		return fmt.Errorf("there is no operation %d on a setting: %w", c.Op, kafka.InvalidRequest)
	}
	return nil
}

func (c Change) applyToList(given map[string]string) error {
	def, err := findSetting(c.Name)
	if err != nil {
		return err
	}
	if def.Type != kmsg.ConfigTypeList {
		return fmt.Errorf("%s is not a list, to append to or subtract from: %w", c.Name, kafka.InvalidConfiguration)
	}
	value, ok := given[c.Name]
	if !ok {
		value = def.Default
	}
	items := splitList(value)
	for _, item := range splitList(c.Value) {
		if i := slices.Index(items, item); i < 0 && c.Op == kmsg.IncrementalAlterConfigOpAppend {
			items = append(items, item)
		} else if i >= 0 && c.Op == kmsg.IncrementalAlterConfigOpSubtract {
			items = slices.Delete(items, i, i+1)
		}
	}
	given[c.Name] = strings.Join(items, ",")
	return nil
}

// settle returns s as it holds for a topic with that many replicas.
func (s Settings) settle(topic string, replicas int) Settings {
	s.MinISR, s.Unclean = min(cmp.Or(s.MinISR, defaultMinISR), replicas), s.Unclean && !Internal(topic)
	return s
}

func (e editor) configure(c *Configure) error {
	old := e.TopicByID(c.Topic)
	if old != nil && slices.Contains(old.Changes, c.ID) {
		return nil
	}
	settings, err := e.CheckSettings(c)
	if err != nil {
		return err
	}
	t := *old
	t.Settings = settings.settle(t.Name, len(t.Partitions[0].Replicas))
	t.Changes = append(slices.Clone(old.Changes[max(0, len(old.Changes)-rememberedChanges):]), c.ID)
	e.Topics[t.Name] = &t
	for i := range t.Partitions {
		e.edit(PartitionID{t.ID, int32(i)}, func(t *Topic, p *Partition) bool {
			if t.MinISR != old.MinISR {
				p.setISR(t, p.ISR) // once the high watermark may move, those outside the ISR are no longer eligible
			}
			e.elect(t, p)
			return true
		})
	}
	return nil
}

// Apply returns what the changes make of the settings that a topic was given.
func (c *Configure) Apply(before map[string]string) (Settings, error) {
	if len(c.Changes) > maxChanges {
		return Settings{}, fmt.Errorf("%d changes exceed the limit of %d: %w", len(c.Changes), maxChanges, kafka.InvalidConfiguration)
	}
	given := map[string]string{}
	if !c.Reset {
		maps.Copy(given, before)
	}
	for _, change := range c.Changes {
		if err := change.apply(given); err != nil {
			return Settings{}, err
		}
	}
	return NewSettings(given)
}
