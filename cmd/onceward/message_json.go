package main

import (
	"bytes"
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
)

// messageJSON is a message as "consume --json" prints it and "produce --json" reads it.
type messageJSON struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Time      string `json:"time,omitempty"`
	ID        string `json:"id,omitempty"` // repeats the header
	pairJSON
	Headers []pairJSON `json:"headers,omitempty"`
}

// pairJSON is a key and a value. Each is null, text, or base64 in a field of its own.
type pairJSON struct {
	Key         **string `json:"key,omitempty"`
	KeyBase64   string   `json:"key_base64,omitempty"`
	Value       **string `json:"value,omitempty"`
	ValueBase64 string   `json:"value_base64,omitempty"`
}

func encodeMessage(m kafka.Message) messageJSON {
	encoded := messageJSON{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Time: messageTime(m.Time), pairJSON: encodePair(m.Key, m.Value)}
	if id, _ := header.Last(m.Headers, header.ID); isText(id) {
		encoded.ID = string(id)
	}
	for _, h := range m.Headers {
		encoded.Headers = append(encoded.Headers, encodePair([]byte(h.Key), h.Value))
	}
	return encoded
}

// messageTime is empty for a message that has no time, or one that RFC 3339 cannot hold.
func messageTime(at time.Time) string {
	if at = at.UTC(); at.Before(time.Unix(0, 0)) || at.Year() > 9999 {
		return ""
	}
	return at.Format("2006-01-02T15:04:05.000Z")
}

func encodePair(key, value []byte) (pair pairJSON) {
	pair.Key, pair.KeyBase64 = encodeBytes(key)
	pair.Value, pair.ValueBase64 = encodeBytes(value)
	return pair
}

// encodeBytes returns a nil text for a field that is left out, and one that points to nil for null.
func encodeBytes(b []byte) (text **string, inBase64 string) {
	switch {
	case b == nil:
		return new(*string), ""
	case isText(b):
		return new(new(string(b))), ""
	}
	return nil, base64.StdEncoding.EncodeToString(b)
}

func isText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }
