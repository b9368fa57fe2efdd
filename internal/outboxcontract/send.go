package outboxcontract

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func sendTests() []test {
	return []test{
		{"MessageArrivesAsItWasEnqueued", messageArrivesAsItWasEnqueued},
		{"OnlyCommittedMessagesAreSent", onlyCommittedMessagesAreSent},
		{"LargestMessageIsSentAndOneByteMoreRefused", largestMessageIsSentAndOneByteMoreRefused},
		{"BacklogOfManyPagesIsListedAndSentInOrder", backlogOfManyPagesIsListedAndSentInOrder},
		{"ManyMissingTopicsHoldUpNoOther", manyMissingTopicsHoldUpNoOther},
		{"PlainTransactionWakesTheRelay", plainTransactionWakesTheRelay},
		{"IdleRelayOnlyReadsAndLeavesNothingBehind", idleRelayOnlyReadsAndLeavesNothingBehind},
	}
}

func messageArrivesAsItWasEnqueued(f *Fixture) {
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	at := time.UnixMilli(1_291_161_600_123)
	msgs := []kafka.Message{
		{Topic: Topic, Time: at},
		{Topic: Topic, Time: time.UnixMilli(0), Key: []byte{}, Value: []byte{}},
		{Topic: Topic, Time: at, Key: everyByte, Value: []byte(`'); DROP TABLE onceward_outbox; -- ? \`)},
		{Topic: Topic, Time: at, Key: []byte("k"), Headers: []kafka.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Value: everyByte}}},
		producer.WithID(kafka.Message{Topic: Topic, Time: at, Value: everyByte}, "order-7/placed"),
		Message("now", "it has no time"),
	}
	before := time.Now().Truncate(time.Millisecond)
	f.Commit(msgs...)
	pending := f.Pending()
	if len(pending) != len(msgs) || pending[4].ID != "order-7/placed" {
		f.Fatalf("pending: %+v", pending)
	}
	if last := pending[5]; !last.Message.Time.Equal(last.EnqueuedAt) || last.EnqueuedAt.Before(before) {
		f.Errorf("enqueued after %v without a time, it has %v and %v", before, last.Message.Time, last.EnqueuedAt)
	}
	msgs[5].Time = pending[5].EnqueuedAt

	want := map[string]kafka.Message{}
	for i, m := range msgs {
		if i != 4 {
			m.Headers = append(slices.Clip(m.Headers), kafka.Header{Key: header.ID, Value: []byte(pending[i].ID)})
		}
		if diff := cmp.Diff(m, pending[i].Message); diff != "" {
			f.Errorf("pending message %d differs (-want +got):\n%s", i, diff)
		}
		want[pending[i].ID] = m
	}
	f.StartRelay()
	f.AwaitBacklog(0)
	got := map[string]kafka.Message{}
	for _, m := range f.Stored(Topic) {
		got[ID(m)] = m
	}
	if diff := cmp.Diff(want, got); diff != "" || len(got) != len(msgs) {
		f.Errorf("%d ids arrived, and differ (-want +got):\n%s", len(got), diff)
	}
}

func onlyCommittedMessagesAreSent(f *Fixture) {
	f.StartRelay()
	f.Commit(Message("k", "first"))
	f.Must(f.Begin(Message("k", "rolled back")).Rollback())
	tx := f.Begin(Message("k", "second"))
	if err := outbox.Enqueue(f.Ctx, tx, Message("k", "beside a bad one"), kafka.Message{Topic: "no spaces"}); !errors.Is(err, kafka.InvalidTopic) {
		f.Errorf("a bad topic gave %v", err)
	}
	f.Must(tx.Commit())
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {"first", "second"}})
}

func largestMessageIsSentAndOneByteMoreRefused(f *Fixture) {
	value := bytes.Repeat([]byte{0xff}, outbox.MaxMessageBytes)
	tx := f.Begin()
	for {
		err := outbox.Enqueue(f.Ctx, tx, kafka.Message{Topic: Topic, Key: []byte("k"), Value: value})
		if err == nil {
			break
		}
		if value = value[1:]; !errors.Is(err, kafka.MessageSizeTooLarge) {
			f.Fatal(err)
		}
	}
	f.Must(outbox.Enqueue(f.Ctx, tx, slices.Repeat([]kafka.Message{{Topic: Topic, Key: []byte("k"), Value: value}}, 2)...))
	f.Must(tx.Commit())
	r := f.StartRelay()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": slices.Repeat([]string{string(value)}, 3)})

	larger := f.Stored(Topic)[0]
	larger.Value = append(slices.Clip(larger.Value), 0)
	if err := r.Producer.Send(f.Ctx, larger); !errors.Is(err, kafka.MessageSizeTooLarge) {
		f.Errorf("Enqueue refused a message to which the producer says %v", err)
	}
}

func backlogOfManyPagesIsListedAndSentInOrder(f *Fixture) {
	const rows = 16_500 // more than a round
	want := History{}
	var msgs []kafka.Message
	for range rows / 100 {
		msgs = append(msgs, want.Add(100)...)
	}
	f.Commit(msgs...)
	pending := f.Pending()
	if !slices.EqualFunc(pending, msgs, func(p outbox.Pending, m kafka.Message) bool {
		return bytes.Equal(p.Message.Key, m.Key) && bytes.Equal(p.Message.Value, m.Value)
	}) {
		f.Fatalf("the %d pending messages are not the %d enqueued, in order", len(pending), len(msgs))
	}
	for _, err := range f.Box.Pending(f.Ctx) {
		f.Must(err)
		backlog, err := f.Box.Backlog(f.Ctx)
		if want := (outbox.Backlog{Messages: rows, Oldest: pending[0].EnqueuedAt}); err != nil || backlog != want {
			f.Errorf("the backlog is %v, %v; want %v", backlog, err, want)
		}
		break
	}
	r := f.StartRelay()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, want)
	if backlog, err := f.Box.Backlog(f.Ctx); err != nil || backlog != (outbox.Backlog{}) || r.Stats().Sent != rows {
		f.Errorf("afterwards the backlog is %v, %v, and the relay says %+v", backlog, err, r.Stats())
	}
}

// The missing topics come first, and each keeps a pass for as long as it is looked for.
func manyMissingTopicsHoldUpNoOther(f *Fixture) {
	const missing = 40
	var msgs []kafka.Message
	for i := range missing {
		msgs = append(msgs, kafka.Message{Topic: fmt.Sprint("absent-", i)})
	}
	f.Commit(append(msgs, Message("k", "v"))...)
	f.StartRelay()
	f.AwaitBacklog(missing)
	f.ExpectOnce(Topic, History{"k": {"v"}})
}

// awaitLooks returns once r has looked for rows n times more.
func (r *Relay) awaitLooks(n int) {
	r.f.Helper()
	n += len(r.SQL.Seen(lookForRows))
	r.f.Await("the relay looks for rows", func() bool { return len(r.SQL.Seen(lookForRows)) >= n })
}

// The relay's pauses double from its start, so it would find the row unaided in
// the end. That Enqueue shortens them is tested on a simulated clock, beside the outbox.
func plainTransactionWakesTheRelay(f *Fixture) {
	r := f.NewRelay(outbox.Config{PollInterval: time.Hour}, producer.Config{}).Start()
	tx := f.Begin(Message("k", "v"))
	r.awaitLooks(2)
	f.Must(tx.Commit())
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {"v"}})
}

// AwaitLockRows returns once exactly want of them are left.
func (f *Fixture) AwaitLockRows(want int) {
	f.Helper()
	f.Await(fmt.Sprint(want, " lock rows are left"), func() bool {
		var n int
		f.Must(f.DB.QueryRowContext(f.Ctx, "SELECT count(*) FROM onceward_outbox_keys").Scan(&n))
		return n == want
	})
}

func idleRelayOnlyReadsAndLeavesNothingBehind(f *Fixture) {
	r := f.NewRelay(outbox.Config{LeaseTime: ShortLease}, producer.Config{}).Start()
	f.Commit(History{}.Add(600)...)
	f.AwaitBacklog(0)
	f.AwaitLockRows(0)
	f.Await("no lease is left", func() bool { return f.leases() == "[]" })
	r.awaitLooks(1)
	busy := len(r.SQL.Seen(""))
	r.awaitLooks(10)
	for _, statement := range r.SQL.Seen("")[busy:] {
		if !strings.HasPrefix(statement, lookForRows) && !strings.HasPrefix(statement, "SELECT key_hash") {
			f.Errorf("an idle relay ran %s", statement)
		}
	}
}
