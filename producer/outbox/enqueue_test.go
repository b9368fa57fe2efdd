package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/deferred"
	"github.com/onceward/onceward/producer"
)

// plainTx records statements, and storeTx what is deferred as well.
type (
	plainTx struct{ statements []string }
	storeTx struct {
		plainTx
		deferred.Carrier
		work  []deferred.Work
		hooks []func()
	}
)

func (tx *plainTx) ExecContext(_ context.Context, query string, _ ...any) (sql.Result, error) {
	tx.statements = append(tx.statements, query)
	return nil, nil
}

func newStoreTx() *storeTx {
	tx := new(storeTx)
	tx.Carrier = deferred.Carry(tx)
	return tx
}

func (tx *storeTx) Defer(work deferred.Work) { tx.work = append(tx.work, work) }
func (tx *storeTx) AfterCommit(hook func())  { tx.hooks = append(tx.hooks, hook) }

func enqueue(t *testing.T, tx Tx, key string) {
	t.Helper()
	if err := Enqueue(t.Context(), tx, kafka.Message{Topic: "events", Key: []byte(key)}); err != nil {
		t.Fatal(err)
	}
}

func TestWhatCouldNeverBeSentIsRefusedByName(t *testing.T) {
	good := kafka.Message{Topic: "events"}
	for _, c := range []struct {
		message kafka.Message
		cause   error
		mention string
	}{
		{kafka.Message{}, kafka.InvalidTopic, "topic name"},
		{kafka.Message{Topic: "it's"}, kafka.InvalidTopic, `"it's"`},
		{kafka.Message{Topic: strings.Repeat("t", 250)}, kafka.InvalidTopic, "249"},
		{kafka.Message{Topic: "events", Key: make([]byte, MaxMessageBytes)}, kafka.MessageSizeTooLarge, "MaxMessageBytes"},
		{kafka.Message{Topic: "events", Time: time.Unix(-1, 0)}, kafka.InvalidTimestamp, "before 1970"},
		{producer.WithID(good, ""), kafka.InvalidRecord, "idempotency-key"},
	} {
		var tx plainTx
		err := Enqueue(t.Context(), &tx, good, c.message)
		if !errors.Is(err, c.cause) || !strings.Contains(err.Error(), c.mention) || !strings.Contains(err.Error(), "message 2 of 2") {
			t.Errorf("got %v; want %v with %q", err, c.cause, c.mention)
		}
		if len(tx.statements) > 0 {
			t.Errorf("%v, yet it ran %q", c.cause, tx.statements)
		}
	}
}

func TestOnlyATransactionIsAccepted(t *testing.T) {
	type wrapper struct{ *sql.DB }
	for _, tx := range []Tx{nil, new(sql.DB), wrapper{}} {
		if err := Enqueue(t.Context(), tx, kafka.Message{Topic: "events"}); err == nil || !strings.Contains(err.Error(), "tx is") {
			t.Errorf("%T: %v", tx, err)
		}
	}
}

func TestCallersHeadersAreLeftAlone(t *testing.T) {
	headers := []kafka.Header{{Key: "trace"}, {Key: "spare"}}
	err := Enqueue(t.Context(), new(plainTx), kafka.Message{Topic: "events", Headers: headers[:1]})
	if err != nil || headers[1].Key != "spare" {
		t.Errorf("got %v, and the headers are now %v", err, headers)
	}
}

func TestSharedTransactionLocksInOrderAndWritesInTwoStatements(t *testing.T) {
	tx := newStoreTx()
	for i := range 500 {
		enqueue(t, tx, fmt.Sprint(i%3))
	}
	if err := tx.work[0].Flush(t.Context(), tx, tx.work); err != nil || len(tx.statements) != 2 {
		t.Fatalf("%d statements, %v", len(tx.statements), err)
	}
	keys := []int64{hashKey("events", []byte("0")), hashKey("events", []byte("1")), hashKey("events", []byte("2"))}
	slices.Sort(keys)
	if want := fmt.Sprintf("VALUES (%d),(%d),(%d) ", keys[0], keys[1], keys[2]); !strings.Contains(tx.statements[0], want) {
		t.Errorf("the first statement is %s; want %s", tx.statements[0], want)
	}
	if rows := strings.Count(tx.statements[1], "(x'"); rows != 500 {
		t.Errorf("the second statement has %d rows", rows)
	}
}

// Two releases that hashed a key differently would not lock each other out.
func TestKeyHashIsPartOfTheFormat(t *testing.T) {
	if got := hashKey("events", []byte("order-7")); got != 0x1e216f121c0d9325>>1 {
		t.Errorf("got %#x", got)
	}
}

func TestRelayLooksAtOnceForItsOwnProcessAndRarelyOtherwise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		config, _ := Config{}.filled()
		l := newLoop(t.Context(), (&Outbox{config: config}).Relay(nil), newTenancy(nil, config.LeaseTime))
		defer l.bell.remove()
		expectPauses := func(when string, want ...time.Duration) {
			t.Helper()
			for i, want := range want {
				began := time.Now()
				if l.wait(t.Context()); time.Since(began) != want {
					t.Fatalf("%s, pause %d is %v; want %v", when, i, time.Since(began), want)
				}
			}
		}
		calming := []time.Duration{ms, 2 * ms, 4 * ms, 8 * ms, 16 * ms, 32 * ms, 64 * ms, 128 * ms, 250 * ms, 250 * ms}
		expectPauses("at the start", calming...)

		enqueue(t, new(plainTx), "k")
		expectPauses("after a plain transaction wrote", calming...)

		tx := newStoreTx()
		enqueue(t, tx, "k")
		expectPauses("before a store commits", 250*ms)
		tx.hooks[0]()
		expectPauses("after it has", 0)
	})
}

func TestEveryProblemOfAConfigIsNamed(t *testing.T) {
	_, err := MySQL(t.Context(), nil, Config{LeaseTime: time.Millisecond, PollInterval: -time.Second})
	for _, mention := range []string{"db is nil", "Config.LeaseTime is 1ms", "Config.PollInterval is -1s"} {
		if err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v; want %q", err, mention)
		}
	}
}
