package deduptest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer/outbox"
)

const (
	// maxMessages and maxPoints bound the scenarios, each of which replays every message.
	maxMessages = 100
	maxPoints   = 5000
	// rechecks is how many more clean runs must agree before a scenario is blamed.
	rechecks = 4
)

// An error from Crash wraps one of these, unless the set-up or the context failed.
var (
	// ErrNotOnce means that a scenario ended in another state than the clean run.
	ErrNotOnce = errors.New("the messages do not have their effect exactly once")
	// ErrNondeterministic means that clean runs differ among themselves, so that a
	// difference after a fault would mean nothing.
	ErrNondeterministic = errors.New("runs without any fault end in different states")
	// ErrUnproven means that no scenario could have shown a fault of the handler.
	ErrUnproven = errors.New("nothing can be proved")
)

// Service is one fresh copy of what you test. Start and State are required.
type Service struct {
	// Start does what your program does when it starts: it opens the store and makes
	// the handler. It is called again after a crash, and for a second group member.
	// Make here all that the program keeps in memory, since a crash must lose it.
	Start func(ctx context.Context) (consumer.Handler, error)
	// State describes all that the messages may change, one fact to a line, in any
	// order. Rows does that for tables. Add what your fakes of outside systems have
	// done, and leave out times and random values.
	State func(ctx context.Context) ([]string, error)

	// Outbox has its messages added to the state, but for their ids and times. No
	// relay may run on it. Default: none.
	Outbox *outbox.Outbox
	// MessageID is that of your consumer.Config.
	MessageID func(*consumer.Message) (string, error)
	// Close is called when the run is over. Default: none.
	Close func() error
}

// Report counts the scenarios that ended in the same state as the clean run.
type Report struct {
	// Duplicates delivered messages again, or in other groups.
	Duplicates int
	// Crashes ended a process at a statement, around an outside call or around a commit.
	Crashes int
	// Failures had a statement or a commit fail, or lost a commit's answer, while the process lived on.
	Failures int
	// Rebalances had two members at work.
	Rebalances int
}

// String sums r up in a line for a log.
func (r Report) String() string {
	return fmt.Sprintf("%d scenarios matched the clean run: %d with duplicates, %d crashes, %d failures, %d rebalances",
		r.Duplicates+r.Crashes+r.Failures+r.Rebalances, r.Duplicates, r.Crashes, r.Failures, r.Rebalances)
}

// Crash tells whether messages have their effect once, whatever goes wrong. It
// delivers them cleanly, and then once for each scenario: with duplicates, with a
// crash or a failure at each statement and on both sides of each commit, and with a
// former owner that goes on beside the new one. It stops at the first that ends in
// another state, with an error that says in which, and what differed.
//
// setUp is called for each run, and must give the same starting state each time,
// in a database that is for this test alone. A handful of messages is enough, some
// with one key, and 100 is the most. They take effect in the given order in every
// scenario. Their Offset becomes their index, and a zero Time the present.
func Crash(ctx context.Context, messages []kafka.Message, setUp func(ctx context.Context) (Service, error)) (Report, error) {
	k := &kit{messages: slices.Clone(messages), setUp: setUp}
	now := time.UnixMilli(time.Now().UnixMilli())
	for i := range k.messages {
		if k.messages[i].Offset = int64(i); k.messages[i].Time.IsZero() {
			k.messages[i].Time = now
		}
	}
	if err := k.check(ctx); err != nil {
		return k.report, fmt.Errorf("deduptest: %w", err)
	}
	return k.report, nil
}

// kit is one call of Crash.
type kit struct {
	messages []kafka.Message
	setUp    func(context.Context) (Service, error)
	clean    ending
	report   Report
}

func (k *kit) check(ctx context.Context) (err error) {
	switch {
	case k.setUp == nil:
		return errors.New("setUp is nil")
	case len(k.messages) == 0:
		return fmt.Errorf("%w: there are no messages", ErrUnproven)
	case len(k.messages) > maxMessages:
		return fmt.Errorf("there are %d messages; the most is %d, as each scenario replays them all", len(k.messages), maxMessages)
	}
	if k.clean, err = k.run(ctx, cleanly); err != nil {
		return err
	}
	switch {
	case k.clean.stuck != nil && strings.Contains(k.clean.stuck.Error(), "SQLITE_BUSY"): // the store keeps only the text
		return fmt.Errorf("%w: even without a fault, %w\nLook for a write on the *sql.DB in place of the handler's "+
			"transaction, which holds SQLite's one lock", ErrUnproven, k.clean.stuck)
	case k.clean.stuck != nil:
		return fmt.Errorf("%w: even without a fault, %w", ErrUnproven, k.clean.stuck)
	case len(compare(k.clean.before, k.clean.after)) == 0:
		return fmt.Errorf("%w: the messages change nothing that Service.State shows%s", ErrUnproven, indented(k.clean.notes))
	}
	if err := k.repeatClean(ctx, 1); err != nil {
		return err
	}
	if err := k.tryAll(ctx); err != nil {
		return err
	}
	if k.report.Crashes == 0 {
		return fmt.Errorf("%w: no crash happened, as no store was reached: Service.Start must return "+
			"a store's handler, and a wrapper must pass its context on", ErrUnproven)
	}
	return nil
}

func (k *kit) repeatClean(ctx context.Context, times int) error {
	for range times {
		again, err := k.run(ctx, cleanly)
		if err != nil {
			return err
		}
		if lines := compare(k.clean.before, again.before); len(lines) > 0 {
			return fmt.Errorf("setUp must give the same starting state each time, but against the first it has:%s", indented(lines))
		}
		if lines := again.against(k.clean); len(lines) > 0 {
			return fmt.Errorf("%w. Against the first, a later one has:%s\nLeave times and random values out of "+
				"Service.State, or derive them from the message. Keep nothing in package variables", ErrNondeterministic, indented(lines))
		}
	}
	return nil
}

// try runs s, and counts it if its fault happened and did no harm.
func (k *kit) try(ctx context.Context, s scenario) (happened bool, err error) {
	got, err := k.run(ctx, s.play)
	if err != nil {
		return false, err
	}
	lines := got.against(k.clean)
	if len(lines) == 0 {
		if got.story != "" {
			*s.count++
		}
		return got.story != "", nil
	}
	// A coarse clock or a coin may let the first clean runs agree.
	if err := k.repeatClean(ctx, rechecks); err != nil {
		return false, err
	}
	if got.story == "" {
		return false, fmt.Errorf("%w. Against the first, a later one has:%s", ErrNondeterministic, indented(lines))
	}
	return true, fmt.Errorf("%w.\nWhen %s, then against a clean run:%s\nLook for %s", ErrNotOnce, got.story, indented(lines), s.suspects)
}
