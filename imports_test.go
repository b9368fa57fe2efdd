package onceward_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/onceward/onceward/"

	// The library reports through OpenTelemetry's API, to the providers in a Config and no others.
	otelSDK     = "go.opentelemetry.io/otel/sdk"
	otelGlobals = "go.opentelemetry.io/otel/internal/global"
)

// Imports run one way, from stores to consumer to producer to internal, and a
// client links no more than it needs.
func TestImportRules(t *testing.T) {
	heavy := []string{module + "broker", "go.etcd.io/raft", "github.com/redis", "github.com/go-redsync", "modernc.org", otelSDK, otelGlobals}
	above := func(packages ...string) []string {
		for i := range packages {
			packages[i] = module + packages[i]
		}
		return slices.Concat(heavy, packages)
	}
	for pattern, forbidden := range map[string][]string{
		"./internal/cluster ./internal/deferred ./internal/fetch ./internal/fifo ./internal/header ./internal/record ./internal/retry ./internal/spare ./internal/sqlrow ./internal/telemetry ./internal/wake ./internal/wire": above("producer", "consumer", "dedup"),

		"./producer/...": above("consumer", "dedup"),
		"./consumer/...": above("dedup"),
		"./dedup ./dedup/sqldedup ./dedup/deduptest": heavy,
		"./dedup/redisdedup":                         {module + "broker", "go.etcd.io/raft", "modernc.org", otelSDK, otelGlobals},
		"./broker/...":                               {module + "producer", module + "consumer", module + "dedup", "modernc.org"},
	} {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, strings.Fields(pattern)...)...).Output()
		if err != nil || !strings.Contains(string(out), module) {
			t.Fatalf("go list %s: %v", pattern, err)
		}
		for linked := range strings.FieldsSeq(string(out)) {
			if slices.ContainsFunc(forbidden, func(prefix string) bool { return strings.HasPrefix(linked, prefix) }) {
				t.Errorf("%s links %s", pattern, linked)
			}
		}
	}
}
