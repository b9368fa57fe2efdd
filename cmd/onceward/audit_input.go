package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/header"
)

// idSource returns the consumer.Config.MessageID that --id-from stands for, or nil for the default.
func idSource(text string) (func(*consumer.Message) (string, error), error) {
	switch kind, name, _ := strings.Cut(text, ":"); {
	case text == "":
		return nil, nil
	case text == "position":
		return consumer.ByPosition, nil
	case kind == "header" && name != "":
		return func(m *consumer.Message) (string, error) {
			value, _ := header.Last(m.Headers, name)
			return string(value), nil
		}, nil
	case kind == "json" && name != "":
		return func(m *consumer.Message) (string, error) { return jsonID(m.Value, name) }, nil
	}
	return nil, fmt.Errorf("--id-from is %.100q, and must be header:NAME, json:FIELD or position", text)
}

// jsonID returns a string or a number at the top of an object. A number keeps its digits.
func jsonID(value []byte, field string) (id string, err error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(value, &object); err != nil {
		return "", err
	}
	if json.Unmarshal(object[field], &id) == nil {
		return id, nil
	}
	var digits json.Number
	err = json.Unmarshal(object[field], &digits)
	return digits.String(), err
}

// parseSince refuses a time to come, from which an audit would find nothing wrong.
func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	var since position
	if since.Set(text) != nil || since.time.IsZero() || since.time.After(time.Now()) {
		return time.Time{}, fmt.Errorf("--since is %.100q, and must be a past time with its zone, as 2026-03-01T09:00:00Z, or how long ago, as 24h", text)
	}
	return since.time, nil
}
