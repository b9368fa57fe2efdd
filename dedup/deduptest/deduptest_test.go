package deduptest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

var errBad = errors.New("bad")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setUp returns a handler that enqueues an event, and then does as the value says.
func setUp(t *testing.T) deduptest.Config {
	db, err := sql.Open("sqlite", ":memory:")
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	db.SetMaxOpenConns(1)
	store, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "test", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	box, err := outbox.SQLite(t.Context(), db, outbox.Config{})
	must(t, err)
	return deduptest.Config{Store: store, Outbox: box, MaxAttempts: 3, Handler: store.Handler(
		func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			err := outbox.Enqueue(ctx, tx, kafka.Message{Topic: "events", Value: fmt.Append(nil, m.ID(), " at attempt ", m.Attempt())})
			switch value := string(m.Value); {
			case value == "permanent":
				return consumer.Permanent(errBad)
			case value == "failing", value == "flaky" && m.Attempt() == 1:
				return errBad
			case value == "later":
				return consumer.RetryAfter(0, errBad)
			case value == "panic":
				panic("boom")
			}
			return err
		})}
}

func order(key, id, value string) kafka.Message {
	m := kafka.Message{Topic: "orders", Key: []byte(key), Value: []byte(value)}
	if id == "" {
		return m
	}
	return producer.WithID(m, id)
}

func valuesOf(events []kafka.Message) (values []string) {
	for _, e := range events {
		values = append(values, string(e.Value))
	}
	return values
}

type step struct {
	message kafka.Message
	want    deduptest.Outcome
	err     string
	event   string
}

func script() []step {
	return []step{
		{order("a", "1", "10"), deduptest.Applied, "", "1 at attempt 1"},
		{order("a", "1", "10"), deduptest.Duplicate, "", ""},
		{order("a", "1", "99"), deduptest.Conflict, "", ""},
		{order("a", "2", "flaky"), deduptest.Failed, "bad", ""},
		{order("a", "2", "flaky"), deduptest.Applied, "", "2 at attempt 2"},
		{order("b", "3", "permanent"), deduptest.Parked, "bad", ""},
		{order("b", "4", "10"), deduptest.Parked, "", ""},
		{order("b", "4", "10"), deduptest.Duplicate, "", ""},
		{order("c", "", "10"), deduptest.Parked, "", ""},
		{order("d", "5", "failing"), deduptest.Failed, "bad", ""},
		{order("d", "5", "failing"), deduptest.Failed, "bad", ""},
		{order("d", "5", "failing"), deduptest.Parked, "given up at attempt 3", ""},
		{order("a", "6", "10"), deduptest.Applied, "", "6 at attempt 1"},
	}
}

func play(t *testing.T, config deduptest.Config, steps []step) {
	t.Helper()
	tester := deduptest.New(t, config)
	for i, s := range steps {
		got := tester.Deliver(s.message)
		if got.Outcome != s.want || (got.Err == nil) != (s.err == "") || !strings.Contains(fmt.Sprint(got.Err), s.err) ||
			strings.Join(valuesOf(got.Events), ",") != s.event {
			t.Errorf("step %d: got %s, %v, %q; want %s, %q, %q", i, got.Outcome, got.Err, valuesOf(got.Events), s.want, s.err, s.event)
		}
	}
}

func TestEachOutcomeComesWithItsOwnEvents(t *testing.T) {
	uncounted := slices.Repeat([]step{{order("e", "7", "later"), deduptest.Failed, "bad", ""}}, 4)
	play(t, setUp(t), slices.Concat(script(), uncounted, []step{{order("f", "8", "panic"), deduptest.Failed, "boom", ""}}))
}

func TestDeadLetterKeepsItsFirstID(t *testing.T) {
	failed := order("a", "", "10")
	play(t, setUp(t), []step{{header.Copy(&failed, "first", "orders.dead"), deduptest.Applied, "", "first at attempt 1"}})
}

func TestRealConsumerComesToTheSame(t *testing.T) {
	pretend, actual := setUp(t), setUp(t)
	play(t, pretend, script())

	cluster := brokertest.New(t)
	must(t, cluster.CreateTopic(t.Context(), "orders", 1))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	must(t, err)
	for _, s := range script() {
		if s.want != deduptest.Failed { // a consumer retries by itself
			must(t, p.Send(t.Context(), s.message))
		}
	}
	c, err := consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "g", Topics: []string{"orders"}, MaxAttempts: actual.MaxAttempts})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	total := func(s deduptest.Store) int64 {
		stats := s.Stats()
		return stats.Applied + stats.Duplicates + stats.Conflicts + stats.Parked
	}
	must(t, c.Run(ctx, watched{actual.Handler, func() {
		if total(actual.Store) >= total(pretend.Store) {
			stop()
		}
	}}))
	must(t, errors.Join(c.Close(), p.Close()))

	var events [2][]string
	for i, config := range []deduptest.Config{pretend, actual} {
		for pending, err := range config.Outbox.Pending(t.Context()) {
			must(t, err)
			events[i] = append(events[i], string(pending.Message.Value))
		}
	}
	if actual.Store.Stats() != pretend.Store.Stats() || !slices.Equal(events[0], events[1]) {
		t.Errorf("the Tester came to %+v, %q; the consumer to %+v, %q", pretend.Store.Stats(), events[0], actual.Store.Stats(), events[1])
	}
}

type watched struct {
	consumer.Handler
	after func()
}

func (w watched) Handle(ctx context.Context, run []*consumer.Message) []error {
	defer w.after()
	return w.Handler.Handle(ctx, run)
}

func (w watched) Park(ctx context.Context, m *consumer.Message, cause error) error {
	defer w.after()
	return w.Handler.Park(ctx, m, cause)
}

func TestMessageIDFindsTheID(t *testing.T) {
	config := setUp(t)
	config.MessageID = func(m *consumer.Message) (string, error) { return string(m.Value[:2]), nil }
	play(t, config, []step{
		{order("a", "ignored", "o1"), deduptest.Applied, "", "o1 at attempt 1"},
		{order("a", "", "o1"), deduptest.Duplicate, "", ""},
		{kafka.Message{Topic: "orders"}, deduptest.Parked, "", ""},
	})
}

func TestPermanentErrorThatCannotBeParkedIsAFailure(t *testing.T) {
	config := setUp(t)
	config.Handler = consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return consumer.Permanent(errBad) })
	got := deduptest.New(t, config).Deliver(order("a", "1", ""))
	if got.Outcome != deduptest.Failed || !consumer.IsPermanent(got.Err) || !errors.Is(got.Err, errBad) || !errors.Is(got.Err, consumer.ErrCannotPark) {
		t.Errorf("got %+v", got)
	}
}

// doomed keeps why a test would have ended.
type doomed struct {
	testing.TB
	why string
}

func (d *doomed) Fatal(args ...any)                 { d.why = fmt.Sprint(args...); runtime.Goexit() }
func (d *doomed) Fatalf(format string, args ...any) { d.Fatal(fmt.Sprintf(format, args...)) }

func TestWrongSetUpEndsTheTest(t *testing.T) {
	for mention, config := range map[string]deduptest.Config{
		"needs a Store":               {Handler: setUp(t).Handler},
		"must come from Config.Store": {Handler: setUp(t).Handler, Store: setUp(t).Store},
	} {
		test := &doomed{TB: t}
		var running sync.WaitGroup
		running.Go(func() { deduptest.New(test, config).Deliver(order("a", "1", "10")) })
		running.Wait()
		if !strings.Contains(test.why, mention) {
			t.Errorf("the test ended with %q; want %q", test.why, mention)
		}
	}
}

func TestNoStoreOrBrokerIsLinked(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	for _, heavy := range []string{"redis", "modernc.org", "go-sql-driver", "onceward/broker"} {
		if strings.Contains(string(linked), heavy) {
			t.Errorf("deduptest links %s", heavy)
		}
	}
}
