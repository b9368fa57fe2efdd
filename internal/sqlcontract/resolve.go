package sqlcontract

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func resolveTests() []test {
	return []test{
		{"BlockersAreListedFirst", once(blockersAreListedFirst)},
		{"RetriedMessageWaitsItsTurn", bothHandlers(retriedMessageWaitsItsTurn)},
		{"CorrectedValueIsAppliedInPlace", once(correctedValueIsAppliedInPlace)},
		{"CorrectionOvertakesARetryThatHasReadTheOldValue", once(correctionOvertakesARetry)},
		{"DiscardedMessageStaysClaimed", once(discardedMessageStaysClaimed)},
		{"ParkingIsLoggedCountedAndAnnounced", once(parkingIsLoggedCountedAndAnnounced)},
		{"DismissTellsConflictsOfOneInstantApart", once(dismissTellsConflictsOfOneInstantApart)},
		{"LookupFindsParkedAndDiscardedMessages", once(lookupFindsParkedAndDiscardedMessages)},
	}
}

// picky records id=value, and gives up on the value "bad".
func picky(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	if string(m.Value) == "bad" {
		return consumer.Permanent(errDownstream)
	}
	Buffer(tx, m.ID()+"="+string(m.Value))
	return nil
}

// Consume hands run to h as a consumer would, parking what fails for good.
func Consume(t testing.TB, h consumer.Handler, run []*consumer.Message) {
	t.Helper()
	for len(run) > 0 {
		done, err := Handle(t.Context(), h, run)
		if consumer.IsPermanent(err) {
			err = h.Park(t.Context(), run[done], err)
			done++
		}
		Must(t, err)
		run = run[done:]
	}
}

// SeqOf returns the Seq under which id is parked.
func (f *Fixture) SeqOf(id string) int64 {
	f.t.Helper()
	for _, p := range f.parked() {
		if p.ID == id {
			return p.Seq
		}
	}
	f.t.Fatalf("%q is not parked", id)
	return 0
}

func blockersAreListedFirst(t *testing.T, f *Fixture) {
	Consume(t, f.Handler(picky), Messages("a1=bad a2 b1=bad a3 c1 b2"))
	var got []string
	for p, err := range f.Store.Parked(t.Context()) {
		Must(t, err)
		got = append(got, fmt.Sprint(p.ID, " ", p.Blocker))
	}
	Equal(t, "list", got, []string{"a1 true", "b1 true", "a2 false", "a3 false", "b2 false"})

	// Each discard makes another message a blocker.
	for p, err := range f.Store.Parked(t.Context()) {
		Must(t, err)
		Must(t, f.Store.Discard(t.Context(), p.Seq))
	}
	f.WantParked("")
	Equal(t, "parked keys", f.Rows("SELECT scope FROM onceward_parked_keys"), nil)
}

func retriedMessageWaitsItsTurn(t *testing.T, f *Fixture) {
	run := Messages("a1=bad a2 a3 b1")
	run[2] = consumer.NewMessage(run[2].Message, "", 1)
	Consume(t, f.Handler(picky), run[:3])
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		return Write(ctx, tx, fmt.Sprint(m.Offset))
	})

	operator := f.Reopen(sqldedup.Config{})
	Must(t, operator.Retry(t.Context(), f.SeqOf("")))
	Must(t, h.Park(t.Context(), run[3], errDownstream))
	f.MaintainUntil(func() bool { return len(f.parked()) <= 3 }, h)
	f.WantEffects("3")

	first := f.SeqOf("a1")
	WantError(t, f.Reopen(sqldedup.Config{Name: "shipping"}).Retry(t.Context(), first), sqldedup.ErrNotParked)
	f.Store = operator
	Must(t, operator.Retry(t.Context(), first))
	f.MaintainUntil(f.drained, h)
	Deliver(t, h, run)
	f.WantEffects("3 0 1 2")
	WantError(t, operator.Retry(t.Context(), first), sqldedup.ErrNotParked)
}

func correctedValueIsAppliedInPlace(t *testing.T, f *Fixture) {
	h, run := f.Handler(picky), Messages("a1=bad a2=20")
	Consume(t, h, run)
	seq := f.SeqOf("a1")
	WantError(t, f.Store.RetryWith(t.Context(), seq, make([]byte, sqldedup.MaxKeptBytes)), dedup.ErrTooLarge)
	Equal(t, "permanent", f.parked()[0].Permanent, true)
	Must(t, f.Store.RetryWith(t.Context(), seq, []byte("10")))
	f.MaintainUntil(f.drained, h)
	Deliver(t, h, run)
	f.WantEffects("a1=10 a2=20")
	Equal(t, "conflicts", f.conflicts(), nil)
}

// An outside call is the one place where a retry has read its message and holds no lock.
func correctionOvertakesARetry(t *testing.T, f *Fixture) {
	for id, outcome := range map[string]error{"a1": nil, "b1": consumer.Permanent(errDownstream)} {
		var seq int64
		p := &provider{during: func(m *consumer.Message) error {
			if string(m.Value) != "old" {
				return nil
			}
			if err := f.Store.RetryWith(t.Context(), seq, []byte("new")); err != nil {
				t.Error(err)
			}
			return outcome
		}}
		h := p.handler(f)
		Must(t, h.Park(t.Context(), Messages(id + "=old")[0], errDownstream))
		seq = f.SeqOf(id)
		f.MaintainUntil(f.drained, h)
		Equal(t, "calls", p.calls, []string{id + " false", id + " true"})
	}
	Equal(t, "effects", f.Rows("SELECT id FROM effects ORDER BY id"), []string{"a1:new", "b1:new"})
}

func discardedMessageStaysClaimed(t *testing.T, f *Fixture) {
	h, run := f.Handler(picky), Messages("a1=bad a2=20 a3=30 a4=40")
	Consume(t, h, run)
	middle := f.SeqOf("a3")
	Must(t, f.Store.Discard(t.Context(), middle))
	WantError(t, f.Store.Discard(t.Context(), middle), sqldedup.ErrNotParked)
	Must(t, f.Store.Discard(t.Context(), f.SeqOf("a1")))
	f.MaintainUntil(f.drained, h)
	Deliver(t, h, Messages("a1=bad a2=20 a3=30 a4=40 a5=50"))
	f.WantEffects("a2=20 a4=40 a5=50")
	_, err := f.Do(requestFor(run[2]), nil)
	WantError(t, err, dedup.ErrDiscarded)
}

func requestFor(m *consumer.Message) dedup.Request {
	return dedup.Request{Scope: m.Topic, ID: m.ID(), Key: m.Key, Payload: m.Value}
}

func parkingIsLoggedCountedAndAnnounced(t *testing.T, f *Fixture) {
	var (
		log  bytes.Buffer
		told = make(chan sqldedup.Parked, 8)
	)
	f.Reopen(sqldedup.Config{
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
		OnPark: func(ctx context.Context, p sqldedup.Parked) {
			if w, err := f.Store.Waiting(ctx); err != nil || w.Messages == 0 {
				t.Errorf("in the callback, %+v wait: %v", w, err)
			}
			told <- p
		},
	})
	h := f.Handler(picky)
	for range 2 {
		Consume(t, h, Messages("a1=bad a2=bad b1=bad c1"))
	}
	wantTold := func(p sqldedup.Parked) {
		t.Helper()
		if diff := cmp.Diff(p, <-told, cmpopts.IgnoreUnexported(p), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("announcement (-listed +told):\n%s", diff)
		}
	}
	parked := f.parked()
	Equal(t, "announcements", len(told), 3)
	for _, p := range parked {
		wantTold(p)
	}
	waiting, err := f.Store.Waiting(t.Context())
	Must(t, err)
	Equal(t, "waiting", waiting, sqldedup.Waiting{Messages: 3, Keys: 2, Permanent: 2, Oldest: parked[0].ParkedAt})

	Must(t, f.Store.Discard(t.Context(), parked[0].Seq))
	f.MaintainUntil(func() bool { return len(told) > 0 }, h)
	wantTold(f.parked()[0])
	for _, line := range []string{"message is parked", "id=b1", errDownstream.Error(), "asked to discard", "messages=2 keys=2"} {
		if !strings.Contains(log.String(), line) {
			t.Errorf("the log lacks %q:\n%s", line, &log)
		}
	}
}

func dismissTellsConflictsOfOneInstantApart(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("a1=10 a1=99 a1=77 a1")
	for _, m := range run {
		m.Offset = 0
	}
	Deliver(t, h, run)
	f.Exec("UPDATE onceward_conflicts SET seen_at = 1")
	seen := f.conflicts()
	for _, c := range []dedup.Conflict{seen[0], seen[0], seen[2]} {
		Must(t, f.Store.Dismiss(t.Context(), c))
	}
	Deliver(t, h, run)
	Equal(t, "conflicts", f.conflicts(), seen[1:2])
	f.WantEffects("a1")
}

func lookupFindsParkedAndDiscardedMessages(t *testing.T, f *Fixture) {
	run := Messages("a1=bad a2 b1=bad c1")
	run[3], run[0].Partition = consumer.NewMessage(run[3].Message, "", 1), 4
	Consume(t, f.Handler(picky), run)
	Must(t, f.Store.Discard(t.Context(), f.SeqOf("b1")))
	want := []dedup.Claim{
		{State: dedup.ClaimParked, Partition: 4}, {State: dedup.ClaimParked, Offset: 1},
		{State: dedup.ClaimDiscarded, Offset: 2}, {State: dedup.ClaimParked, Offset: 3},
	}
	const times = 260 // more than one statement asks for
	got, err := f.Store.Lookup(t.Context(), slices.Repeat(run, times))
	Must(t, err)
	Equal(t, "claims", got, slices.Repeat(want, times))
}
