package sqlcontract

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func retentionTests() []test {
	return []test{
		{"ReplayOfAPrunedMessageIsParked", bothHandlers(replayOfAPrunedMessageIsParked)},
		{"MayBeCopyIsTheStoresOwnVerdict", once(mayBeCopyIsTheStoresOwnVerdict)},
		{"LaterCopyInTheSameRunRaisesTheHorizon", once(laterCopyInTheSameRunRaisesTheHorizon)},
		{"ReplayOfAPrunedRequestIsRefused", once(replayOfAPrunedRequestIsRefused)},
		{"CallForAnExpiredMessageMayHaveRun", once(callForAnExpiredMessageMayHaveRun)},
		{"IDOutlastsOneRetention", once(idOutlastsOneRetention)},
		{"RetentionSparesWhatIsStillNeeded", once(retentionSparesWhatIsStillNeeded)},
		{"DoAlonePrunesAndResumesAfterARestart", once(doAlonePrunesAndResumesAfterARestart)},
	}
}

// Dated is Messages, each sent two hours after the last, early in 1970.
func Dated(list string) []*consumer.Message {
	run := Messages(list)
	for _, m := range run {
		m.Time = time.Unix(1, 0).Add(time.Duration(m.Offset) * 2 * time.Hour)
	}
	return run
}

// Age makes all claims look as if they were made in 1970.
func (f *Fixture) Age() { f.Exec("UPDATE onceward_claims SET claimed_at = 1000000") }

// WantPruned has a store with a Retention of an hour prune, and checks how many ids went.
func (f *Fixture) WantPruned(want int) {
	f.t.Helper()
	defer func(own *sqldedup.Store) { f.Store = own }(f.Store)
	got, err := f.Reopen(sqldedup.Config{Retention: time.Hour}).Prune(f.t.Context())
	Must(f.t, err)
	Equal(f.t, "ids pruned", got, want)
}

// The handler's store has no Retention of its own.
func replayOfAPrunedMessageIsParked(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Dated("a1 r1 b1 c1 a2")
	run[1].Topic = "refunds"
	Deliver(t, h, []*consumer.Message{run[0], run[2]})
	f.Age()
	f.WantPruned(2)
	Must(t, h.Park(t.Context(), run[2], errDownstream))
	Deliver(t, h, run)
	f.WantEffects("a1 b1 r1 c1")
	f.WantParked("b1 a1 a2")
	for _, p := range f.parked()[:2] {
		Equal(t, "waits as expired", p.MayBeCopy && strings.HasPrefix(p.Reason, dedup.ErrExpired.Error()), true)
	}
	Equal(t, "the one behind them may be a copy", f.parked()[2].MayBeCopy, false)
}

// A handler's error may read just like the store's, as when it comes from another store.
func mayBeCopyIsTheStoresOwnVerdict(t *testing.T, f *Fixture) {
	run := Dated("a1 b1")
	Deliver(t, f.Handler(Record), run[:1])
	f.Age()
	f.WantPruned(1)
	Deliver(t, f.Handler(Record), run[:1])
	lookalike := consumer.Permanent(errors.New(f.parked()[0].Reason))
	h := f.Handler(failing("a1", lookalike))
	Must(t, h.Park(t.Context(), run[1], lookalike))
	doubts := func() []bool { return []bool{f.parked()[0].MayBeCopy, f.parked()[1].MayBeCopy} }
	Equal(t, "may be copies", doubts(), []bool{true, false})

	Must(t, f.Store.Retry(t.Context(), f.SeqOf("a1")))
	f.MaintainUntil(func() bool { return f.parked()[0].Permanent }, h)
	Equal(t, "may be copies after a retry that failed", doubts(), []bool{false, false})
}

func laterCopyInTheSameRunRaisesTheHorizon(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Dated("a1 a1")
	Deliver(t, h, run)
	f.Age()
	f.WantPruned(1)
	Deliver(t, h, run[1:])
	f.WantEffects("a1")
	f.WantParked("a1")
}

// DatedRequest is the same to a store as m.
func DatedRequest(m *consumer.Message) dedup.Request {
	request := requestFor(m)
	request.Time = m.Time
	return request
}

func replayOfAPrunedRequestIsRefused(t *testing.T, f *Fixture) {
	// It commits whatever the answer, which must leave no claim for a refused request.
	claim := func(request dedup.Request) error {
		tx, err := f.DB.BeginTx(t.Context(), nil)
		Must(t, err)
		_, err = f.Store.Claim(t.Context(), tx, request)
		Must(t, tx.Commit())
		return err
	}
	run := Dated("a1 b1")
	old := DatedRequest(run[0])
	Must(t, claim(old))
	f.Age()
	f.WantPruned(1)

	WantError(t, claim(old), dedup.ErrExpired, `"a1"`)
	_, err := f.Store.Do(t.Context(), old, func(context.Context, *sqldedup.Tx) ([]byte, error) { return nil, errDownstream })
	WantError(t, err, dedup.ErrExpired)
	Must(t, claim(DatedRequest(run[1])))
	Equal(t, "claims", f.Rows("SELECT id FROM onceward_claims"), []string{"b1"})
}

func callForAnExpiredMessageMayHaveRun(t *testing.T, f *Fixture) {
	p, run := new(provider), Dated("a1 a2")
	h := p.handler(f)
	Deliver(t, h, run[:1])
	f.Age()
	f.WantPruned(1)
	Deliver(t, h, run)
	Must(t, f.Store.Retry(t.Context(), f.SeqOf("a1")))
	f.MaintainUntil(f.drained, h)
	Equal(t, "calls", p.calls, []string{"a1 false", "a1 true", "a2 false"})
}

// Were it to go sooner, the horizon would cover messages that are younger than Retention.
func idOutlastsOneRetention(t *testing.T, f *Fixture) {
	Deliver(t, f.Handler(Record), Messages("a1"))
	f.Exec("UPDATE onceward_claims SET claimed_at = ?", time.Now().Add(-90*time.Minute).UnixMilli())
	f.WantPruned(0)
	f.Exec("UPDATE onceward_claims SET claimed_at = ?", time.Now().Add(-121*time.Minute).UnixMilli())
	f.WantPruned(1)
}

func retentionSparesWhatIsStillNeeded(t *testing.T, f *Fixture) {
	run := Dated("o1 o1=99 o1=77 d1=bad p1=bad q1=bad f1 n1")
	run[6].Time = time.Now().AddDate(1, 0, 0)
	f.Reopen(sqldedup.Config{Name: "shipping"})
	Consume(t, f.Handler(picky), run[:1])
	f.Reopen(sqldedup.Config{})
	h := f.Handler(picky)
	Consume(t, h, run[:7])
	Must(t, f.Store.Discard(t.Context(), f.SeqOf("d1")))
	Must(t, f.Store.Dismiss(t.Context(), f.conflicts()[0]))
	f.Age()
	f.Exec("UPDATE onceward_conflicts SET seen_at = 1")
	Must(t, f.Store.RetryWith(t.Context(), f.SeqOf("q1"), nil))
	f.MaintainUntil(func() bool { return len(f.parked()) == 1 }, h)
	Consume(t, h, run[7:])

	f.WantPruned(2)
	Equal(t, "claims", f.Rows("SELECT store, id FROM onceward_claims ORDER BY store, id"),
		[]string{"billing f1", "billing n1", "billing p1", "billing q1", "shipping o1"})
	Equal(t, "conflicts", f.Rows("SELECT payload FROM onceward_conflicts"), []string{"77"})
}

// fillClaims adds so many old claims, in several scopes.
func (f *Fixture) fillClaims(n int) {
	f.t.Helper()
	var list strings.Builder
	for i := range n {
		fmt.Fprint(&list, "o", i, " ")
	}
	run := Dated(list.String())
	for i, m := range run {
		m.Topic, m.Time = []string{"", "orders", "refunds"}[i%3], time.Unix(1, 0)
	}
	Deliver(f.t, f.Store.BatchHandler(func(context.Context, *sqldedup.Tx, []*consumer.Message) error { return nil }), run)
	f.Age()
}

func (f *Fixture) oldClaims() string {
	return f.Rows("SELECT COUNT(*) FROM onceward_claims WHERE claimed_at = 1000000")[0]
}

func doAlonePrunesAndResumesAfterARestart(t *testing.T, f *Fixture) {
	f.fillClaims(1200)
	// These come first and are young, so a walk that began anew would never get past them.
	f.Exec("UPDATE onceward_claims SET claimed_at = ? WHERE scope <> ?", time.Now().UnixMilli(), []byte("refunds"))
	for i, want := range []string{"200", "0"} {
		f.Reopen(sqldedup.Config{Retention: time.Hour})
		f.wantFresh(dedup.Request{Scope: "tenant", ID: fmt.Sprint(i)})
		Equal(t, "old claims", f.oldClaims(), want)
	}
}

// PruneUnderLoad has three instances prune so many old claims while each applies
// new orders, and fails the test if an order does. The caller judges the deletes.
func (f *Fixture) PruneUnderLoad(claims int) {
	const instances = 3
	f.fillClaims(claims)
	var (
		handlers []consumer.Handler
		load     sync.WaitGroup
		sent     [instances]int
	)
	pruning, pruned := context.WithCancel(f.t.Context())
	defer load.Wait()
	defer pruned()
	for i := range instances {
		h := f.Reopen(sqldedup.Config{Retention: time.Hour}).Handler(Record)
		handlers = append(handlers, h)
		load.Go(func() {
			for ; sent[i] == 0 || pruning.Err() == nil; sent[i]++ {
				// The id sorts among the old ones.
				run := Messages(fmt.Sprintf("o%d-%d", sent[i]*97%claims, sent[i]*instances+i))
				run[0].Time = time.Now()
				if results := h.Handle(f.t.Context(), run); results != nil {
					f.t.Errorf("an order failed: %v", results)
					return
				}
			}
		})
	}
	f.MaintainUntil(func() bool { return f.oldClaims() == "0" }, handlers...)
	pruned()
	load.Wait()
	total := fmt.Sprint(sent[0] + sent[1] + sent[2])
	Equal(f.t, "effects and claims", f.Rows("SELECT COUNT(*) FROM effects UNION ALL SELECT COUNT(*) FROM onceward_claims"), []string{total, total})
}
