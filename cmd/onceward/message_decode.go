package main

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
)

// The fields of a header, and of a message.
var (
	pairFields    = []string{"key", "value", "key_base64", "value_base64"}
	messageFields = slices.Concat(pairFields, []string{"id", "headers", "time", "topic", "partition", "offset"})
)

// bytes is the text of a field, or what its twin holds in base64.
func (o jsonObject) bytes(name, twin string) ([]byte, error) {
	if o.field(twin).raw == "" {
		return o.field(name).text()
	}
	if o.field(name).raw != "" {
		return nil, fmt.Errorf("it has both %q and %q", name, twin)
	}
	encoded, err := o.field(twin).text()
	if err != nil || encoded == nil {
		return nil, err
	}
	decoded, err := base64.StdEncoding.AppendDecode([]byte{}, encoded)
	if err != nil {
		return nil, fmt.Errorf("%q is not standard base64 with padding: %w", twin, err)
	}
	return decoded, nil
}

// pair reads a key and a value, and refuses any field that is not known.
func (o jsonObject) pair(known []string) (key, value []byte, err error) {
	if i := slices.IndexFunc(o, func(f jsonField) bool { return !slices.Contains(known, f.name) }); i >= 0 {
		return nil, nil, fmt.Errorf("it has the field %.40q, which is none of %s; to send each line as it is, leave --json out", o[i].name, strings.Join(known, ", "))
	}
	if o.field("value").raw == "" && o.field("value_base64").raw == "" {
		return nil, nil, errors.New(`it has no "value"; write "value":null for none`)
	}
	if key, err = o.bytes("key", "key_base64"); err == nil {
		value, err = o.bytes("value", "value_base64")
	}
	return key, value, err
}

// decodeMessage is the reverse of encodeMessage, but ignores where the message was.
func decodeMessage(line []byte) (m kafka.Message, err error) {
	o, err := parseLine(line)
	if err != nil {
		return m, err
	}
	if m.Key, m.Value, err = o.pair(messageFields); err != nil {
		return m, err
	}
	if err := cmp.Or(o.field("key").refuseFloat(), o.field("id").refuseFloat()); err != nil {
		return m, err
	}
	if m.Headers, err = decodeHeaders(o.field("headers").raw); err != nil {
		return m, fmt.Errorf(`in "headers": %w`, err)
	}
	if at, _ := o.field("time").text(); at != nil {
		if m.Time = parseTime(string(at)); m.Time.Unix() < 0 {
			return m, fmt.Errorf(`"time" is %.40q, and must be from 1970 on and have a zone, as in 2026-03-01T12:00:00Z`, at)
		}
	}
	id, err := o.field("id").text()
	inHeader, found := header.Last(m.Headers, header.ID)
	switch {
	case err != nil:
		return m, err
	case found && len(inHeader) == 0, id != nil && len(id) == 0:
		return m, errors.New("its id is empty: give one, or leave it out")
	case id != nil && found && !bytes.Equal(id, inHeader):
		return m, fmt.Errorf(`"id" is %.80q, but the %s header is %.80q: remove one`, id, header.ID, inHeader)
	case id != nil && !found:
		m = producer.WithID(m, string(id))
	}
	return m, nil
}

// decodeHeaders takes a list of keys and values, or an object.
func decodeHeaders(raw string) (headers []kafka.Header, err error) {
	list := gjson.Parse(raw)
	if list.Type != gjson.Null && !list.IsArray() {
		o, err := parseObject(raw)
		for i := 0; err == nil && i < len(o); i++ {
			headers = append(headers, kafka.Header{Key: o[i].name})
			headers[i].Value, err = o[i].text()
		}
		return headers, err
	}
	for _, entry := range list.Array() {
		o, err := parseObject(entry.Raw)
		if err != nil {
			return nil, err
		}
		key, value, err := o.pair(pairFields)
		if err != nil || key == nil {
			return nil, cmp.Or(err, errors.New(`one has no "key"`))
		}
		headers = append(headers, kafka.Header{Key: string(key), Value: value})
	}
	return headers, nil
}
