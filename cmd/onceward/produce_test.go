package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/header"
)

func readLines(format inputFormat, r io.Reader) []inputLine {
	format.maxMessage, format.lines = 200, lineSet{{1, lastLine}}
	return slices.Collect(format.read(r))
}

func TestLinesBecomeMessages(t *testing.T) {
	values := func(texts ...string) (messages []kafka.Message) {
		for _, text := range texts {
			messages = append(messages, kafka.Message{Value: []byte(text)})
		}
		return messages
	}
	id := kafka.Header{Key: header.ID, Value: []byte("12345678901234567890")}
	for _, c := range []struct {
		format inputFormat
		input  string
		want   []kafka.Message
	}{
		{inputFormat{}, "\ufeffa \r\n\r\n \n\ufeff\r\n\ufeffé", values("a ", "é")},
		{inputFormat{}, "\xff\xfea\x00\r\x00\n\x00\xe9\x00", values("a", "é")},
		{inputFormat{raw: true}, "\xff\xfe\r\n\n\x00", values("\xff\xfe\r", "", "\x00")},
		{inputFormat{separator: "::"}, "::a::b", []kafka.Message{{Key: []byte{}, Value: []byte("a::b")}}},
		{inputFormat{keyField: "c", idField: "n"}, `{"c": "\u00e9", "n": 12345678901234567890}`,
			[]kafka.Message{{Key: []byte("é"), Value: []byte(`{"c": "\u00e9", "n": 12345678901234567890}`), Headers: []kafka.Header{id}}}},
		{inputFormat{json: true}, `{"value": {"a": [1.50, null]}}` + "\n" + `{"value":"\ud83d\ude00\ufffd\\ud800"}`, values(`{"a":[1.50,null]}`, "😀\ufffd\\ud800")},
		{inputFormat{json: true}, `{"key":"","value":null,"id":12345678901234567890,"headers":{"b":"","a":null},"time":"1970-01-01 02:00:01+0200"}`,
			[]kafka.Message{{Key: []byte{}, Time: time.Unix(1, 0), Headers: []kafka.Header{{Key: "b", Value: []byte{}}, {Key: "a"}, id}}}},
	} {
		var got []kafka.Message
		for _, line := range readLines(c.format, strings.NewReader(c.input)) {
			if got = append(got, line.message); line.err != nil {
				t.Errorf("%q: %v", c.input, line.err)
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%q: %s", c.input, diff)
		}
	}
}

func TestBadLinesEndTheInput(t *testing.T) {
	check := func(format inputFormat, input io.Reader, want string) {
		t.Helper()
		lines := readLines(format, io.MultiReader(strings.NewReader("\n\n"), input, strings.NewReader("\n{\"value\":1}")))
		if len(lines) != 1 || lines[0].number != 3 || lines[0].err == nil || !strings.Contains(lines[0].err.Error(), want) {
			t.Errorf("got %+v, want an error with %q in line 3", lines, want)
		}
	}
	for line, want := range map[string]string{
		`{"value":1} {"value":2}`:                                "not JSON",
		`[{"value":1}]`:                                          "not a JSON object",
		`{"Value":1}`:                                            `field "Value"`,
		`{"key":"k"}`:                                            `no "value"`,
		`{"value":1,"value":2}`:                                  "twice",
		`{"value":1,"value_base64":""}`:                          "both",
		`{"value_base64":"a"}`:                                   "base64",
		`{"value":"\ud800"}`:                                     "half a character",
		"{\"value\":\"\xe9\"}":                                   "not UTF-8",
		"{\"value\":1}\r{\"value\":2}":                           "carriage return",
		`{"value":1,"id":1.2e+18}`:                               "plain digits",
		`{"value":1,"key":42.0}`:                                 "plain digits",
		`{"value":1,"id":""}`:                                    "id is empty",
		`{"value":1,"time":1700000000}`:                          "have a zone",
		`{"value":1,"headers":[{"value":1}]}`:                    `no "key"`,
		`{"value":1,"headers":"a"}`:                              `in "headers"`,
		strings.Repeat(" ", 3200):                                "max.message.bytes",
		`{"value":1,"id":"a","headers":{"idempotency-key":"b"}}`: "remove one",
	} {
		check(inputFormat{json: true}, strings.NewReader(line), want)
	}
	for _, line := range []string{`{}`, `{"id":null}`, `{"id":""}`, `{"id":{}}`} {
		check(inputFormat{idField: "id"}, strings.NewReader(line), "--id-field needs")
	}
	check(inputFormat{keyField: "c"}, strings.NewReader(`{"c":42.0}`), "plain digits")
	check(inputFormat{}, io.MultiReader(strings.NewReader("half a li"), iotest.ErrReader(errors.New("bad disk"))), "bad disk")
}

func FuzzMessageJSON(f *testing.F) {
	f.Add([]byte(`{"key":null,"value":"\ud83d\ude00","id":7,"headers":[{"key_base64":"/w==","value":""}],"time":"2026-03-01T12:00:00Z"}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		format := inputFormat{json: true}
		messages := []kafka.Message{{Key: input, Value: input, Headers: []kafka.Header{{Key: "h" + string(input), Value: input}}}}
		if m, err := format.parse(input); err == nil {
			m.Time = time.Time{} // which is printed in milliseconds
			messages = append(messages, m)
		}
		for _, m := range messages {
			var line bytes.Buffer
			if err := writeJSON(&line, encodeMessage(m)); err != nil {
				t.Fatal(err)
			}
			again, err := format.parse(bytes.TrimSuffix(line.Bytes(), []byte("\n")))
			if diff := cmp.Diff(m, again); err != nil || diff != "" {
				t.Fatalf("%s: %v\n%s", &line, err, diff)
			}
		}
	})
}

// clusterWithTopic has the topic t, of one partition.
func clusterWithTopic(t *testing.T) (cluster *brokertest.Cluster, brokersFlag string) {
	t.Helper()
	cluster = brokertest.New(t)
	if err := cluster.CreateTopic(t.Context(), "t", 1); err != nil {
		t.Fatal(err)
	}
	return cluster, "--brokers=" + strings.Join(cluster.Addrs(), ",")
}

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func expectOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	if got, _, err := onceward(t, "", args...); err != nil || got != want {
		t.Fatalf("%q printed %q, %v; want %q", args, got, err, want)
	}
}

func TestAFileIsSentWholeOrNotAtAll(t *testing.T) {
	cluster, brokers := clusterWithTopic(t)
	file := filepath.Join(t.TempDir(), "lines")
	write := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, bad := range []string{"b\xff", strings.Repeat("b", usualMessageLimit)} {
		write("a\n" + bad + "\n")
		_, _, err := onceward(t, "", "produce", "t", "--file", file, brokers)
		expectError(t, err, "nothing was sent: line 2: ")
	}
	write("a\nb\n")
	cluster.DropAcks(1)
	expectOutput(t, "Stored 2 messages in topic t.\n", "produce", "t", "--file", file, brokers)
	expectOutput(t, "a\nb\n", "consume", "t", brokers)
	if cluster.Stats().DroppedAcks != 1 {
		t.Errorf("no acknowledgement was dropped: %+v", cluster.Stats())
	}
}
