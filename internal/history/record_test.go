package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestWritersShareAFile(t *testing.T) {
	const writers, sends = 4, 50
	path := filepath.Join(t.TempDir(), "history")
	first, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Create(path); err == nil {
		t.Error("a history was started over another")
	}
	if err := first.Record(Event{Kind: Remark, Note: strings.Repeat("x", maxEventBytes)}); err == nil {
		t.Error("an event that cannot be read back was taken")
	}
	var memory Memory
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			file, err := Open(path)
			for i := 0; i < sends && err == nil; i++ {
				for _, kind := range []Kind{Send, Ack} {
					e := Event{Kind: kind, Value: fmt.Sprint(writer, "\n", i)}
					memory.Record(e)
					err = file.Record(e)
				}
			}
			if err != nil || file.Close() != nil {
				t.Errorf("writer %d: %v", writer, err)
			}
		})
	}
	all.Wait()
	report, err := CheckFile(path)
	if err != nil || first.Close() != nil {
		t.Fatal(err)
	}
	for _, r := range []Report{report, Check(memory.Events())} {
		if len(r.Anomalies) != 1 || r.Anomalies[LostWrite] != writers*sends || len(r.Findings[0].Events) != 2 {
			t.Errorf("got %v", r.Err())
		}
	}
}

func TestAWriteCutShortAnywhereSpoilsNoOther(t *testing.T) {
	line, err := json.Marshal(Event{Kind: Poll, Offset: -12, Value: "é\x00\"", ByKey: true})
	if err != nil {
		t.Fatal(err)
	}
	for length := range line {
		var got []Kind
		text := fileHeader + "\n" + string(line[:length]) + "\n" + `{"kind":"remark"}`
		err := decode(strings.NewReader(text), func(e Event) bool {
			got = append(got, e.Kind)
			return true
		})
		if err != nil || len(got) != 1 || got[0] != Remark {
			t.Errorf("after %q: got %v, %v", line[:length], got, err)
		}
	}
}

func TestADamagedFileIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "first line",
		"onceward history 2":                 "first line",
		fileHeader + "\n{}\n{\"kind\":\x00}": "line 3",
		fileHeader + "\n{}{":                 "line 2",
		fileHeader + "\n" + strings.Repeat(" ", maxEventBytes): "too long",
	} {
		path := filepath.Join(t.TempDir(), "history")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := CheckFile(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", text, err, want)
		}
	}
}

// Whatever a file holds, the checker gives a verdict, and can show events for it.
func FuzzCheck(f *testing.F) {
	var seed string
	for _, kind := range []Kind{Send, Ack, Prepare, Commit, Assign, Poll, Handle, Position, Stored, ExpectReads, ExpectOrders, Effect, Watermark, Replica} {
		seed += fmt.Sprintf("\n"+`{"kind":%q,"topic":"t","value":"a","offset":1,"txn":"x"}`, kind)
	}
	f.Add([]byte(seed))
	f.Fuzz(func(t *testing.T, body []byte) {
		report := Check(func(yield func(Event) bool) {
			_ = decode(bytes.NewReader(append([]byte(fileHeader), body...)), yield) // the events before an error count
		})
		for _, finding := range report.Findings {
			if len(finding.Events) == 0 {
				t.Errorf("no events for: %s", finding.Text)
			}
		}
	})
}
