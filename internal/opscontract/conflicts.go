package opscontract

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
)

// Conflicts shows and discards messages that reused an id. handler is that of the store that flags name, and applies all.
func Conflicts(t *testing.T, r Rig, handler consumer.Handler, flags ...string) {
	topic := r.Topic(t, 1)
	cli := r.command(t, append(flags, "--conflicts")...)
	const a, b, binary = "a" + hostile, "b", "other\x00\xff"
	r.send(t, order(topic, a, "k", "first"), order(topic, a, "k", binary), order(topic, b, "k", "first"), order(topic, b, "k", "other"))
	consume(t, r.group(topic), handler, 4, nil)

	refs := cli.list("conflicting "+a, "conflicting "+b)
	r.command(t, flags...).list()
	shownAsText(t, cli.ok("parked", "list"))
	shownAsText(t, cli.ok("parked", "show", strings.ToUpper(refs[a])))
	same(t, "the value", cli.ok("parked", "show", refs[a], "--value"), binary)
	if report := r.command(t, flags...).ok("doctor", topic); !strings.Contains(report, "parked list --conflicts") {
		t.Errorf("doctor does not tell of them:\n%s", report)
	}

	cli.fails("send it with a new id", "parked", "retry", "--all")
	cli.fails("names no such message", "parked", "discard", "1", "--yes")
	cli.fails("nothing was changed", "parked", "discard", refs[a], strings.Repeat("0", len(refs[a])), "--yes")
	cli.fails("repeat this with --yes", "parked", "discard", refs[a])
	cli.list("conflicting "+a, "conflicting "+b)
	shownAsText(t, cli.ok("parked", "discard", refs[a], "--yes"))
	consume(t, r.group(topic), handler, 4, nil)
	same(t, "the other's REF after a replay", cli.list("conflicting " + b)[b], refs[b])
}
