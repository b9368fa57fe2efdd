package redisdedup

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func wantWords(t *testing.T, err error, words ...string) {
	t.Helper()
	if (err == nil) != (len(words) == 0) {
		t.Fatalf("got the error %v; want one with %q", err, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func TestNewReportsEveryProblem(t *testing.T) {
	_, err := New(t.Context(), nil, Config{HashTag: "{a}", LeaseTime: time.Millisecond, Retention: -1})
	wantWords(t, err, "client is nil", "Config.Name is empty", `Config.HashTag is "{a}"`, "Config.LeaseTime is 1ms", "Config.Retention is -1ns")

	long := strings.Repeat("x", MaxNameBytes+1)
	_, err = New(t.Context(), new(redis.Ring), Config{Name: long, HashTag: long, LeaseTime: 25 * time.Hour, Retention: 1<<63 - 1})
	wantWords(t, err, "*redis.Ring", "Config.Name is too large", "Config.HashTag is too large", "Config.LeaseTime", "Config.Retention")

	_, err = New(t.Context(), (*redis.ClusterClient)(nil), Config{Name: "mailer"})
	wantWords(t, err, "client is nil")
}
