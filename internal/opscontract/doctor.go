package opscontract

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// finding is one of doctor's.
type finding struct{ Level, Subject, Check, Found, Fix string }

// Findings reads doctor's JSON, checks that its exit and its advice go with what it found,
// and returns the findings about subject that are not ok, as in "failure cleanup".
func Findings(t *testing.T, out string, err error, subject string) (found []string, fixes string) {
	t.Helper()
	reports := decodeLines[struct{ Findings []finding }](t, out)
	if len(reports) != 1 {
		t.Fatalf("doctor printed %q: %v", out, err)
	}
	failed, seen := false, false
	for _, f := range reports[0].Findings {
		if (f.Level == "ok") != (f.Fix == "") || f.Found == "" {
			t.Errorf("%+v does not say what is found, and what to change", f)
		}
		failed, seen = failed || f.Level == "failure", seen || f.Subject == subject
		if f.Subject == subject && f.Level != "ok" {
			found, fixes = append(found, f.Level+" "+f.Check), fmt.Sprintf("%s%s: %s\n", fixes, f.Found, f.Fix)
		}
	}
	if failed != (err != nil) || !seen {
		t.Fatalf("the error is %v, and the findings, which should be about %s, are %s", err, subject, out)
	}
	return found, fixes
}

// Doctor makes an unsafe topic, and follows the advice until it is safe.
func Doctor(t *testing.T, r Rig) {
	topic := r.Topic(t, 2, "min.insync.replicas=1", "unclean.leader.election.enable=true", "cleanup.policy=compact", "retention.ms=-1", "retention.bytes=1000000")
	cli := r.command(t)
	examine := func(topic string) ([]string, string) {
		out, err := cli.run("doctor", topic, "--json", "--dedup-retention", "720h")
		return Findings(t, out, err, "topic "+topic)
	}
	found, fixes := examine(topic)
	same(t, "the findings", found, []string{"failure min-insync", "failure unclean-election", "failure cleanup", "warning retention", "warning retention-bytes"})
	for line := range strings.Lines(fixes) {
		_, advice, _ := strings.Cut(line, "onceward ")
		cli.ok(strings.Fields(advice)...)
	}
	// Each node learns of a change in its own time.
	for deadline := time.Now().Add(patience); len(found) > 0; {
		if found, fixes = examine(topic); time.Now().After(deadline) {
			t.Fatalf("after the fixes:\n%s", fixes)
		}
	}
	found, _ = examine(topic + "x")
	same(t, "the findings for a mistyped topic", found, []string{"failure exists"})
}
