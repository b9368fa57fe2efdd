package main

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
)

// jsonObject is the members of one. Unlike a struct it tells null from absent, and takes names only as they are spelt.
type jsonObject struct {
	names  []string
	values map[string]json.RawMessage
}

func parseObject(raw []byte) (jsonObject, error) {
	o := jsonObject{values: map[string]json.RawMessage{}}
	if err := json.Unmarshal(raw, new(json.RawMessage)); err != nil {
		return o, fmt.Errorf("it is not JSON (%w); JSON Lines has one whole object on each line, as \"jq -c\" writes them", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return o, fmt.Errorf("%.40q is not a JSON object; \"jq -c '.[]'\" turns an array into lines", raw)
	}
	for decoder.More() {
		token, _ := decoder.Token() // raw is valid
		name, _ := token.(string)
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return o, err
		}
		if o.values[name] != nil {
			return o, fmt.Errorf("it has the field %.40q twice", name)
		}
		o.names, o.values[name] = append(o.names, name), value
	}
	return o, nil
}

var jsonEscape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\u(?i:d[89ab]..\\ud[c-f]..|d[89a-f]..)|\\.`)
})

// text returns nil for a field that is null or absent, a string's bytes, and anything else as compact JSON.
func (o jsonObject) text(name string) ([]byte, error) {
	raw := o.values[name]
	if raw == nil || string(raw) == "null" {
		return nil, nil
	}
	if raw[0] != '"' {
		var compact bytes.Buffer
		err := json.Compact(&compact, raw)
		return compact.Bytes(), err
	}
	var text string
	err := json.Unmarshal(raw, &text)
	if strings.ContainsRune(text, utf8.RuneError) { // as encoding/json makes of half a surrogate pair
		for _, escape := range jsonEscape().FindAll(raw, -1) {
			if len(escape) == len(`\ud800`) {
				return nil, fmt.Errorf("%q has %s, which is half a character", name, escape)
			}
		}
	}
	return append([]byte{}, text...), err
}

// bytes is text, or what the field's twin holds in base64.
func (o jsonObject) bytes(name string) ([]byte, error) {
	twin := name + "_base64"
	if o.values[twin] == nil {
		return o.text(name)
	}
	if o.values[name] != nil {
		return nil, fmt.Errorf("it has both %q and %q", name, twin)
	}
	encoded, err := o.text(twin)
	if err != nil || encoded == nil {
		return nil, err
	}
	decoded, err := base64.StdEncoding.AppendDecode([]byte{}, encoded)
	if err != nil {
		return nil, fmt.Errorf("%q is not standard base64 with padding: %w", twin, err)
	}
	return decoded, nil
}

// pair reads a key and a value, and refuses any field but theirs and the others named.
func (o jsonObject) pair(others ...string) (key, value []byte, err error) {
	known := append([]string{"key", "value", "key_base64", "value_base64"}, others...)
	if i := slices.IndexFunc(o.names, func(name string) bool { return !slices.Contains(known, name) }); i >= 0 {
		return nil, nil, fmt.Errorf("it has the field %.40q, which is none of %s; to send each line as it is, leave --json out", o.names[i], strings.Join(known, ", "))
	}
	if o.values["value"] == nil && o.values["value_base64"] == nil {
		return nil, nil, errors.New(`it has no "value"; write "value":null for none`)
	}
	if key, err = o.bytes("key"); err == nil {
		value, err = o.bytes("value")
	}
	return key, value, err
}

// decodeMessage is the reverse of encodeMessage, but ignores where the message was.
func decodeMessage(line []byte) (m kafka.Message, err error) {
	o, err := parseObject(line)
	if err != nil {
		return m, err
	}
	if m.Key, m.Value, err = o.pair("id", "headers", "time", "topic", "partition", "offset"); err != nil {
		return m, err
	}
	if m.Headers, err = decodeHeaders(o.values["headers"]); err != nil {
		return m, fmt.Errorf(`in "headers": %w`, err)
	}
	if at, _ := o.text("time"); at != nil {
		if m.Time = parseTime(string(at)); m.Time.Unix() < 0 {
			return m, fmt.Errorf(`"time" is %.40q, and must be from 1970 on and have a zone, as in 2026-03-01T12:00:00Z`, at)
		}
	}
	id, err := o.text("id")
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
func decodeHeaders(raw json.RawMessage) (headers []kafka.Header, err error) {
	var list []json.RawMessage
	if raw != nil && json.Unmarshal(raw, &list) != nil {
		o, err := parseObject(raw)
		for i := 0; err == nil && i < len(o.names); i++ {
			headers = append(headers, kafka.Header{Key: o.names[i]})
			headers[i].Value, err = o.text(o.names[i])
		}
		return headers, err
	}
	for _, entry := range list {
		o, err := parseObject(entry)
		if err != nil {
			return nil, err
		}
		key, value, err := o.pair()
		if err != nil || key == nil {
			return nil, cmp.Or(err, errors.New(`one has no "key"`))
		}
		headers = append(headers, kafka.Header{Key: string(key), Value: value})
	}
	return headers, nil
}
