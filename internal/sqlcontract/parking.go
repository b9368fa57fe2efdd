package sqlcontract

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func parkingTests() []test {
	return []test{
		{"BadMessagesAreParkedOnceWithTheirReason", bothHandlers(badMessagesAreParkedOnceWithTheirReason)},
		{"SuccessorParksBehindWhatAnotherOwnerParked", bothHandlers(successorParksBehindWhatAnotherOwnerParked)},
		{"ParkLeavesASettledMessageAlone", once(parkLeavesASettledMessageAlone)},
		{"ParkedMessageIsKeptExactly", once(parkedMessageIsKeptExactly)},
		{"KeylessMessagesQueueByPartition", once(keylessMessagesQueueByPartition)},
		{"ManyParkedKeysAllHoldTheirSuccessors", once(manyParkedKeysAllHoldTheirSuccessors)},
		{"LongRunIsAnnouncedAsItIsListed", once(longRunIsAnnouncedAsItIsListed)},
		{"OversizedMessageCannotBeParked", once(oversizedMessageCannotBeParked)},
	}
}

func badMessagesAreParkedOnceWithTheirReason(t *testing.T, f *Fixture) {
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if err := json.Unmarshal(m.Value, new(int)); err != nil {
			return consumer.Permanent(err)
		}
		return Record(ctx, tx, m)
	})
	run := Messages("a1=1 b1=1 c1 a2=2 d1={ e1=1 a3=3")
	run[1] = consumer.NewMessage(run[1].Message, "", 1)
	run[2].Value = nil
	run[5] = consumer.NewMessage(run[5].Message, strings.Repeat("x", dedup.MaxIDBytes+1), 1)
	for range 2 {
		Consume(t, h, run)
	}
	f.WantEffects("a1 a2 a3")
	parked := f.parked()
	Equal(t, "number parked", len(parked), 4)
	for i, want := range []struct{ key, id, reason string }{
		{"b", "", "producer.WithID"}, {"c", "c1", "end of JSON"}, {"d", "d1", "end of JSON"}, {"e", "", "id is too large"},
	} {
		if p := parked[i]; string(p.Message.Key) != want.key || p.ID != want.id || !p.Permanent || !strings.Contains(p.Reason, want.reason) {
			t.Errorf("got %+v, want %+v", p, want)
		}
	}

	// The same place in a re-created topic holds another message.
	again := run[1].Message
	again.Time = time.UnixMilli(1)
	Deliver(t, h, []*consumer.Message{consumer.NewMessage(again, "", 1)})
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 3, Duplicates: 7, Parked: 5})
}

func successorParksBehindWhatAnotherOwnerParked(t *testing.T, f *Fixture) {
	former := f.Handler(Record)
	f.Reopen(sqldedup.Config{})
	run := Messages("a1 a2 b1 a3")
	Must(t, f.Handler(Record).Park(t.Context(), run[0], errDownstream))
	Deliver(t, former, run[:3])
	Deliver(t, former, run[3:])
	f.WantEffects("b1")
	f.WantParked("a1 a2 a3")
	Equal(t, "reason of a successor", f.parked()[1].Reason, "")

	f.Reopen(sqldedup.Config{Name: "shipping"})
	Deliver(t, f.Handler(Record), run[3:])
	f.WantEffects("b1 a3")
	f.WantParked("")
}

func parkLeavesASettledMessageAlone(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("a1 a1=99 b1 b1 a2")
	Deliver(t, h, run[:1])
	for _, m := range run[:4] {
		Must(t, h.Park(t.Context(), m, errDownstream))
	}
	Deliver(t, h, run[4:])
	f.WantEffects("a1 a2")
	f.WantParked("b1")
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 2, Duplicates: 2, Conflicts: 1, Parked: 1})
}

func parkedMessageIsKeptExactly(t *testing.T, f *Fixture) {
	messages := []kafka.Message{
		{
			Topic: "orders", Partition: 3, Offset: 1 << 40, Time: time.UnixMilli(1_291_191_960_123),
			Key: []byte(strings.Repeat("\xff'", 50_000)), Value: []byte("\x00\\"),
			Headers: []kafka.Header{{Key: "trace\xff", Value: []byte{0}}, {Key: "none"}, {Value: []byte{}}},
		},
		{Topic: "orders", Partition: 1},
		{Topic: "orders", Partition: 2, Key: []byte{}, Value: []byte{}},
	}
	h := f.Handler(Record)
	for i, m := range messages {
		Must(t, h.Park(t.Context(), consumer.NewMessage(m, fmt.Sprint(i), 5), errors.New(strings.Repeat("€", 5000))))
	}
	parked := f.parked()
	Equal(t, "number parked", len(parked), len(messages))
	for i, p := range parked {
		if diff := cmp.Diff(messages[i], p.Message); diff != "" {
			t.Errorf("message %d (-want +got):\n%s", i, diff)
		}
		Equal(t, "attempts", p.Attempts, 5)
		Equal(t, "reason", p.Reason, strings.Repeat("€", 4096/3))
	}
}

func keylessMessagesQueueByPartition(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("x1 x2 y1 a1")
	run[0].Key, run[1].Key, run[2].Key, run[2].Partition = nil, nil, nil, 1
	Must(t, h.Park(t.Context(), run[0], errDownstream))
	Deliver(t, h, run[1:])
	f.WantEffects("y1 a1")
	f.WantParked("x1 x2")
}

// There are more than the store reads at once, and more than a page of the list.
func manyParkedKeysAllHoldTheirSuccessors(t *testing.T, f *Fixture) {
	const keys = 130
	var blockers, successors []*consumer.Message
	for i := range keys {
		m := kafka.Message{Topic: "orders", Offset: int64(i), Key: fmt.Append(nil, i)}
		blockers = append(blockers, consumer.NewMessage(m, "", 1))
		successors = append(successors, consumer.NewMessage(m, fmt.Sprint(i), 1))
	}
	f.Batch = true
	h := f.Handler(Record)
	Deliver(t, h, blockers)
	Deliver(t, h, append(successors, Messages("a1")...))
	f.WantEffects("a1")
	Equal(t, "number parked", len(f.parked()), 2*keys)
}

func oversizedMessageCannotBeParked(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("a1 b1 a2")
	run[2].Value = make([]byte, sqldedup.MaxKeptBytes)
	Must(t, h.Park(t.Context(), run[0], errDownstream))
	done, err := Handle(t.Context(), h, run)
	Equal(t, "done", done, 2)
	WantError(t, err, dedup.ErrTooLarge, "message is")
	WantError(t, h.Park(t.Context(), run[2], err), consumer.ErrCannotPark)
	f.WantEffects("b1")
	f.WantParked("a1")
}

// The run takes several statements, by its number of keys, of rows and of bytes.
func longRunIsAnnouncedAsItIsListed(t *testing.T, f *Fixture) {
	const keys, length = 300, 400
	type place struct {
		Seq, Offset int64
		Blocker     bool
	}
	var announced, listed []place
	f.Batch = true
	f.Reopen(sqldedup.Config{OnPark: func(_ context.Context, p sqldedup.Parked) {
		announced = append(announced, place{p.Seq, p.Message.Offset, p.Blocker})
	}})
	run := make([]*consumer.Message, length)
	for i := range run {
		m := kafka.Message{Topic: "orders", Offset: int64(i), Key: fmt.Append(nil, i%keys)}
		if i == 20 || i == 21 {
			m.Value = make([]byte, 600_000)
		}
		run[i] = consumer.NewMessage(m, "", 1)
	}
	Deliver(t, f.Handler(Record), run[:3])
	Deliver(t, f.Handler(Record), run[3:])
	for i, p := range f.parked() {
		listed = append(listed, place{p.Seq, int64(i), i < keys})
	}
	Equal(t, "number listed", len(listed), length)
	Equal(t, "announced", announced, listed)
}
