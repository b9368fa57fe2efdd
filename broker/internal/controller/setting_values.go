package controller

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxSettingBytes is the longest value of a setting.
const maxSettingBytes = 256

// Setting is one thing that can be set for a topic.
type Setting struct {
	Name string
	// Synonym is the broker setting that gives the default, if there is one.
	Synonym string
	Default string
	values
}

// values says what a setting can be.
type values struct {
	Type kmsg.ConfigType
	// allowed completes "it must be".
	allowed string
	// onlyDefault means that the broker has no other way of working.
	onlyDefault bool
	// take puts a value in effect, and returns it as Kafka would show it.
	take func(s *Settings, value string) (shown string, ok bool)
}

func (def *Setting) apply(s *Settings, value string) (shown string, err error) {
	if len(value) > maxSettingBytes {
		return "", fmt.Errorf("%s cannot be %d bytes long; the limit is %d: %w", def.Name, len(value), maxSettingBytes, kafka.InvalidConfiguration)
	}
	shown, ok := def.take(s, strings.TrimSpace(value))
	switch {
	case def.onlyDefault && (!ok || shown != def.Default):
		return "", fmt.Errorf("%s cannot be %q: this broker supports only %q: %w", def.Name, value, def.Default, kafka.InvalidConfiguration)
	case !ok:
		return "", fmt.Errorf("%s cannot be %q: it must be %s: %w", def.Name, value, def.allowed, kafka.InvalidConfiguration)
	}
	return shown, nil
}

func fixed(v values) values {
	v.onlyDefault = true
	return v
}

// typed makes the values that parse accepts. set is nil if none of them has any effect.
func typed[T any](kind kmsg.ConfigType, allowed string, set func(*Settings, T), parse func(string) (T, string, bool)) values {
	return values{Type: kind, allowed: allowed, take: func(s *Settings, value string) (string, bool) {
		parsed, shown, ok := parse(value)
		if ok && set != nil {
			set(s, parsed)
		}
		return shown, ok
	}}
}

func integer(least int64, set func(*Settings, int64)) values {
	return whole(kmsg.ConfigTypeInt, least, math.MaxInt32, set)
}

func long(least int64, set func(*Settings, int64)) values {
	return whole(kmsg.ConfigTypeLong, least, math.MaxInt64, set)
}

func whole(kind kmsg.ConfigType, least, most int64, set func(*Settings, int64)) values {
	return typed(kind, fmt.Sprintf("a whole number from %d to %d", least, most), set, func(value string) (int64, string, bool) {
		n, err := strconv.ParseInt(value, 10, 64)
		return n, decimal(n), err == nil && least <= n && n <= most
	})
}

func fraction(set func(*Settings, float64)) values {
	return typed(kmsg.ConfigTypeDouble, "a number from 0 to 1", set, func(value string) (float64, string, bool) {
		f, err := strconv.ParseFloat(value, 64)
		shown := strconv.FormatFloat(f, 'g', -1, 64)
		if !strings.ContainsAny(shown, ".e") {
			shown += ".0"
		}
		return f, shown, err == nil && 0 <= f && f <= 1
	})
}

func boolean(set func(*Settings, bool)) values {
	return typed(kmsg.ConfigTypeBoolean, "true or false", set, func(value string) (bool, string, bool) {
		value = strings.ToLower(value)
		return value == "true", value, value == "true" || value == "false"
	})
}

func oneOf(choices []string, set func(s *Settings, choice int)) values {
	return typed(kmsg.ConfigTypeString, "one of "+strings.Join(choices, ", "), set, func(value string) (int, string, bool) {
		i := slices.Index(choices, value)
		return i, value, i >= 0
	})
}

func listOf(choices []string, set func(*Settings, []string)) values {
	return typed(kmsg.ConfigTypeList, "a list of "+strings.Join(choices, " and "), set, func(value string) ([]string, string, bool) {
		items := splitList(value)
		return items, strings.Join(items, ","), !slices.ContainsFunc(items, func(item string) bool { return !slices.Contains(choices, item) })
	})
}

func splitList(value string) (items []string) {
	if strings.TrimSpace(value) == "" {
		return nil
	}
	for item := range strings.SplitSeq(value, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
