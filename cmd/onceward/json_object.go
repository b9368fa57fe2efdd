package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// jsonObject is the fields of one, in order. Unlike a struct it tells null from absent, and takes names only as they are spelt.
type jsonObject []jsonField

// jsonField has an empty raw if it is absent.
type jsonField struct {
	name, raw string
	unquoted  string // of a string
}

// parseLine leaves the verdict on the syntax to encoding/json, since gjson forgives much.
func parseLine(line []byte) (jsonObject, error) {
	if !json.Valid(line) {
		err := json.Unmarshal(line, new(json.RawMessage))
		return nil, fmt.Errorf("it is not JSON (%w); JSON Lines has one whole object on each line, as \"jq -c\" writes them, or \"jq -c '.[]'\" from an array", err)
	}
	return parseObject(string(line))
}

// parseObject needs valid JSON.
func parseObject(raw string) (jsonObject, error) {
	object := gjson.Parse(raw)
	if !object.IsObject() {
		return nil, fmt.Errorf("%.40q is not a JSON object; \"jq -c '.[]'\" turns an array into lines", raw)
	}
	o, names := make(jsonObject, 0, 8), make([]string, 0, 16)
	object.ForEach(func(name, value gjson.Result) bool {
		o, names = append(o, jsonField{name.Str, value.Raw, value.Str}), append(names, name.Str)
		return true
	})
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return nil, fmt.Errorf("it has the field %.40q twice", names[i])
		}
	}
	return o, nil
}

func (o jsonObject) field(name string) jsonField {
	for _, f := range o {
		if f.name == name {
			return f
		}
	}
	return jsonField{}
}

// refuseFloat refuses as a key or an id a number that has been through floating point,
// as 42.0 or 1.2e+18 has: it would not match 42, or would match another's.
func (f jsonField) refuseFloat() error {
	if f.isNumber() && strings.ContainsAny(f.raw, ".eE") {
		return fmt.Errorf("%.40q is %.40s, and a key or an id must be a string, or a whole number in plain digits", f.name, f.raw)
	}
	return nil
}

func (f jsonField) isNumber() bool {
	return f.raw != "" && strings.ContainsAny(f.raw[:1], "-0123456789")
}

var jsonEscape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\u(?i:d[89ab]..\\ud[c-f]..|d[89a-f]..)|\\.`)
})

// text returns nil for a field that is null or absent, a string's bytes, and anything else as compact JSON.
func (f jsonField) text() ([]byte, error) {
	if f.raw == "" || f.raw == "null" {
		return nil, nil
	}
	if f.raw[0] != '"' {
		var compact bytes.Buffer
		err := json.Compact(&compact, []byte(f.raw))
		return compact.Bytes(), err
	}
	if strings.Contains(f.unquoted, string(utf8.RuneError)) { // which half a surrogate pair becomes
		for _, escape := range jsonEscape().FindAllString(f.raw, -1) {
			if len(escape) == len(`\ud800`) {
				return nil, fmt.Errorf("%.40q has %s, which is half a character", f.name, escape)
			}
		}
	}
	return []byte(f.unquoted), nil
}
