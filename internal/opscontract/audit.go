package opscontract

import (
	"context"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/wire"
)

// audited is a line of audit: a message, or the totals.
type audited struct {
	Status, ID string
	Totals     map[string]int
}

// totals returns the counts that are not 0, and the messages listed, as in "missing a".
func totals(t *testing.T, out string) (counts map[string]int, listed []string) {
	t.Helper()
	for _, line := range decodeLines[audited](t, out) {
		if counts = line.Totals; counts == nil {
			listed = append(listed, line.Status+" "+line.ID)
		}
	}
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 })
	return counts, listed
}

// Audit loses messages, and has the command find them. handler is that of the store that flags name, and applies all.
func Audit(t *testing.T, r Rig, handler consumer.Handler, flags ...string) {
	topic, dead := r.Topic(t, 1), r.Topic(t, 1)
	group := r.group(topic)
	cli := r.command(t, append(flags, "--group", group.GroupID)...)
	r.send(t, order(topic, "a", "k", `{"order":"a"}`), order(topic, "a", "k", `{"order":"a"}`), order(topic, "a", "k", `{"order":"a","more":1}`))
	consume(t, group, handler, 3, nil)

	counts, listed := totals(t, cli.ok("audit", topic, "--json"))
	same(t, "the totals", counts, map[string]int{"applied": 1, "duplicate": 1, "conflicting": 1})
	same(t, "the list", listed, []string{"conflicting a"})
	_, listed = totals(t, cli.ok("audit", topic, "--json", "--all", "--ignore-content", "--id-from", "json:order", "--since", "1h"))
	same(t, "the whole list", listed, []string{"applied a", "duplicate a", "duplicate a"})
	cli.fails("give it as --id-from", "audit", topic, "--id-from", "header:other")
	cli.fails("no store named", "audit", topic, "--store", "biling")
	cli.fails("biling", "audit", topic, "--group", "biling")
	cli.fails("has no offsets in topic", "audit", dead)
	cli.fails(topic+"x", "audit", topic+"x")

	// The group gets past these without the store.
	r.send(t, order(topic, "lost"+hostile, "k", "fine"), order(topic, "dead", "k", "bad"))
	group.DeadLetterTopic = dead
	consume(t, group, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		if m.ID() == "dead" {
			return errRefused
		}
		return nil
	}), 5, nil)
	r.send(t, order(topic, "new", "k", "fine"))
	shownAsText(t, cli.fails("missing: 2 of 6", "audit", topic))
	counts, listed = totals(t, cli.fails("missing: 1 of 6", "audit", topic, "--json", "--dead-letters", dead))
	same(t, "the totals", counts, map[string]int{"applied": 1, "duplicate": 1, "conflicting": 1, "missing": 1, "parked": 1, "pending": 1})
	same(t, "the list", listed, []string{"conflicting a", "missing lost" + hostile, "parked dead"})

	r.command(t, "--dead-letters", dead).ok("parked", "retry", "--all")
	consume(t, group, handler, 7, nil)
	counts, _ = totals(t, cli.fails("missing: 1 of 7", "audit", topic, "--json"))
	same(t, "the totals after a retry", counts, map[string]int{"applied": 3, "duplicate": 2, "conflicting": 1, "missing": 1})

	// What is left of the topic is sound, but the group never got the first of these.
	r.send(t, order(topic, "deleted", "k", "fine"), order(topic, "kept", "k", "fine"))
	r.deleteBefore(t, topic, r.read(t, topic)[8].Offset)
	cli.fails("that the group had not committed", "audit", topic)
}

// deleteBefore does to the first partition what retention would.
func (r Rig) deleteBefore(t *testing.T, topic string, offset int64) {
	t.Helper()
	request := kmsg.DeleteRecordsRequest{TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
	}}
	for _, addr := range r.Brokers {
		conn, err := wire.Dial(t.Context(), nil, addr)
		must(t, err)
		response, err := request.RequestWith(t.Context(), conn)
		conn.Close()
		if must(t, err); response.Topics[0].Partitions[0].ErrorCode == 0 {
			return
		}
	}
	t.Fatal("no node has deleted the records")
}
