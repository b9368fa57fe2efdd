package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/consumer"
)

// ledger records the effects of handlers.
type ledger struct {
	mu      sync.Mutex
	effects []effect
}

type effect struct {
	id  int // rises in the order of sending
	key string
}

func number(m *consumer.Message) int {
	id, err := strconv.Atoi(m.ID())
	if err != nil {
		panic(fmt.Sprintf("offset %d has the id %q", m.Offset, m.ID()))
	}
	return id
}

func (l *ledger) apply(_ context.Context, m *consumer.Message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.effects = append(l.effects, effect{number(m), string(m.Key)})
	return nil
}

func (l *ledger) handler() consumer.Handler { return consumer.HandlerFunc(l.apply) }

func (l *ledger) len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.effects)
}

// audit checks that ids 0 to n-1 had their first effects in order by key, and
// counts the effects beyond those.
func (l *ledger) audit(n int) (repeats int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, latest := make([]bool, n), map[string]int{}
	for _, e := range l.effects {
		switch {
		case e.id >= n:
			return 0, fmt.Errorf("message %d was never sent", e.id)
		case seen[e.id]:
			repeats++
		case e.id < latest[e.key]:
			return 0, fmt.Errorf("key %q: message %d came after %d", e.key, e.id, latest[e.key])
		default:
			seen[e.id], latest[e.key] = true, e.id
		}
	}
	if id := slices.Index(seen, false); id >= 0 {
		return 0, fmt.Errorf("message %d is lost", id)
	}
	return repeats, nil
}

func (r *rig) wantEachOnce(l *ledger) {
	r.t.Helper()
	repeats, err := l.audit(r.sent)
	r.must(err)
	if repeats > 0 {
		r.t.Fatalf("%d effects were repeated", repeats)
	}
}

func TestLedgerRejectsBadHistories(t *testing.T) {
	t.Parallel()
	for name, effects := range map[string][]effect{
		"lost":      {{0, "a"}},
		"reordered": {{1, "a"}, {0, "a"}},
		"invented":  {{0, "a"}, {1, "a"}, {2, "a"}},
		"repeated":  {{0, "a"}, {1, "a"}, {0, "a"}},
	} {
		if repeats, err := (&ledger{effects: effects}).audit(2); repeats == 0 && err == nil {
			t.Errorf("the audit passed a history with a %s message", name)
		}
	}
}

// logbook keeps the lines of a log.
type logbook struct {
	mu    sync.Mutex
	lines []string
}

func (b *logbook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = append(b.lines, string(line))
	return len(line), nil
}

// count returns how many lines hold all the parts.
func (b *logbook) count(parts ...string) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			n++
		}
	}
	return n
}

func (b *logbook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.lines[max(len(b.lines)-60, 0):], "")
}

// scripted is a Handler made of functions. Those left nil act as HandlerFunc's do.
type scripted struct {
	pace     consumer.Pace
	handle   func(context.Context, []*consumer.Message) []error
	park     func(*consumer.Message, error) error
	maintain func(context.Context) error
}

func (s scripted) Handle(ctx context.Context, run []*consumer.Message) []error {
	return s.handle(ctx, run)
}

func (s scripted) Pace() consumer.Pace { return s.pace }

func (s scripted) Park(_ context.Context, m *consumer.Message, cause error) error {
	if s.park == nil {
		return consumer.ErrCannotPark
	}
	return s.park(m, cause)
}

func (s scripted) Maintain(ctx context.Context, _ []string) error {
	if s.maintain == nil {
		return nil
	}
	return s.maintain(ctx)
}

// hold blocks until release is closed, and fails if ctx ends first.
func hold(ctx context.Context, release <-chan struct{}) error {
	select {
	case <-release:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
