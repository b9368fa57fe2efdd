package main

import (
	"testing"
	"time"
)

func TestAuditFindsAnIDInJSON(t *testing.T) {
	for value, want := range map[string]string{
		`{"id":"a\u00e9"}`: "aé", `{"id":12345678901234567890}`: "12345678901234567890",
		`{"id":null}`: "", `{"id":true}`: "", `{"ID":"a"}`: "", `{"in":{"id":"a"}}`: "", `["id"]`: "", ``: "",
	} {
		if got, _ := jsonID([]byte(value), "id"); got != want {
			t.Errorf("%s: got %q; want %q", value, got, want)
		}
	}
}

func TestAuditStartsOnlyAtATimeThatIsClearAndPast(t *testing.T) {
	for _, text := range []string{"-1h", "2999-01-01T00:00:00Z", "2020-03-01 09:00", "24"} {
		if since, err := parseSince(text); err == nil {
			t.Errorf("%s is taken for %v", text, since)
		}
	}
	if since, err := parseSince("2020-03-01T09:00:00+02:00"); err != nil || !since.Equal(time.Date(2020, 3, 1, 7, 0, 0, 0, time.UTC)) {
		t.Errorf("got %v, %v", since, err)
	}
}
