package commands_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/redistest"
)

// discardAPartlyAppliedMessage leaves one among others, and ends it with the command.
func discardAPartlyAppliedMessage(t *testing.T, guard *redisdedup.Guard, flags ...string) {
	t.Helper()
	do := func(id, count string) error {
		_, err := guard.Do(t.Context(), dedup.Request{Scope: "north", ID: id}, func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
			lease.Queue().Set(ctx, guard.Key(id), count, 0)
			lease.Queue().Incr(ctx, guard.Key(id))
			return nil, nil
		})
		return err
	}
	parked := func(wantErr string, args ...string) string {
		t.Helper()
		out, err := run(t, slices.Concat([]string{"parked"}, args, flags)...)
		if (err != nil) != (wantErr != "") || err != nil && !strings.Contains(err.Error(), wantErr) {
			t.Fatalf("%q: got error %v; want %q", args, err, wantErr)
		}
		return out
	}
	must.Succeed(t, do("whole", "1"))
	if err := do("half", "no number"); !errors.Is(err, redisdedup.ErrPartlyApplied) {
		t.Fatalf("got %v; want it partly applied", err)
	}
	var listed struct{ Ref, State, ID, Reason string }
	must.Succeed(t, json.Unmarshal([]byte(parked("", "list", "--json")), &listed))
	if listed.State != "partial" || listed.ID != "half" || !strings.Contains(listed.Reason, "command 2 of 2") {
		t.Errorf("the list has %+v", listed)
	}
	if out, _ := run(t, append([]string{"doctor"}, flags...)...); !strings.Contains(out, `partly applied, such as "half"`) {
		t.Errorf("doctor does not tell of it:\n%s", out)
	}
	parked("has not kept the value", "show", listed.Ref, "--value")
	parked("would run twice", "retry", listed.Ref)
	parked("repeat this with --yes", "discard", listed.Ref)
	parked("", "discard", listed.Ref, "--yes")
	if left, err := parked("", "list"), do("half", "1"); left != "" || !errors.Is(err, dedup.ErrDiscarded) {
		t.Errorf("after the discard the list has %q, and a resend gets %v", left, err)
	}
}

func TestParkedThroughASentinel(t *testing.T) {
	t.Parallel()
	servers := redistest.NewSentinel(t)
	guard, err := redisdedup.New(t.Context(), servers.Client(t), redisdedup.Config{Name: "mailer"})
	must.Succeed(t, err)
	discardAPartlyAppliedMessage(t, guard, "--redis", servers.URL(), "--store", "mailer")
	sentinel, _, _ := strings.Cut(servers.URL(), "?")
	examine(t, "Redis", []string{"--redis", sentinel}, []string{"failure store"}, "?master_name=NAME")
}
