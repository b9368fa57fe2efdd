package main

import (
	"bytes"
	"encoding/json"
	"testing"
)

func FuzzObjectsReadAsInEncodingJSON(f *testing.F) {
	f.Add([]byte(` {"a\u00e9" : "\ud83d\ude00\u0000\/\\", "b":[1e9,{"}":"\""}] ,"c":-0.50,"d":null,"e":"\ud800\u0041"}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		o, err := parseLine(line)
		if err != nil || !isText(line) {
			return
		}
		var want map[string]json.RawMessage
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		for name, raw := range want {
			field := o.field(name)
			if bytes.Contains([]byte(name), []byte("\ufffd")) { // half a character, which has no one reading
				continue
			}
			var unquoted string
			text, err := field.text()
			if field.raw != string(raw) || err == nil && json.Unmarshal(raw, &unquoted) == nil && unquoted != string(text) {
				t.Fatalf("%q is %q, read as %q; want %q", name, field.raw, text, raw)
			}
		}
	})
}
