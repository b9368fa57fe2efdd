package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/opscontract"
)

func TestDoctorComparesATopicWithTheRetentionThatTheStoreRecorded(t *testing.T) {
	t.Parallel()
	rig := operationsRig(t)
	topic := rig.Topic(t, 1, "retention.ms=604800000")
	d, _ := sqliteDatabase(t)
	for _, c := range []struct {
		retention time.Duration
		flags     []string
		warning   string
	}{
		{48 * time.Hour, nil, "messages are kept for 7 days, and resends are recognised for 2 days"},
		{48 * time.Hour, []string{"--dedup-retention", "168h"}, ""},
		{0, nil, ""},
	} {
		store, err := sqldedup.SQLite(t.Context(), d.DB, sqldedup.Config{Name: "billing", Retention: c.retention})
		if err == nil {
			_, err = store.Do(t.Context(), dedup.Request{ID: "a"}, func(ctx context.Context, _ *sqldedup.Tx) ([]byte, error) { return nil, ctx.Err() })
		}
		if err != nil {
			t.Fatal(err)
		}
		words := []string{"doctor", topic, "--json", "--store", "billing", "--brokers", strings.Join(rig.Brokers, ",")}
		out, err := runOperation(t, slices.Concat(words, d.Flags, c.flags)...)
		found, text := opscontract.Findings(t, out, err, "topic "+topic)
		if slices.Contains(found, "warning retention") != (c.warning != "") || !strings.Contains(text, c.warning) {
			t.Errorf("with a Retention of %v and flags %q, got %q; want %q", c.retention, c.flags, text, c.warning)
		}
	}
}
