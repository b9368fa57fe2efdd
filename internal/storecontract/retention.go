package storecontract

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// retention is short, as tests wait for it to pass. None relies on its not having passed.
const retention = 5 * time.Millisecond

func retentionTests() []test {
	return []test{
		{"YoungIDsAndOtherStoresAreNotPruned", youngIDsAndOtherStoresAreNotPruned},
		{"ReplayOfAPrunedMessageIsNotApplied", replayOfAPrunedMessageIsNotApplied},
		{"ReplayOfALaterCopyOrConflictIsNotApplied", replayOfALaterCopyOrConflictIsNotApplied},
		{"ReplayOfAPrunedRequestIsNotApplied", replayOfAPrunedRequestIsNotApplied},
		{"ResendThatWaitedInTheLogPastPruningIsNotApplied", resendThatWaitedInTheLogPastPruningIsNotApplied},
		{"DatedRequestIsNotAppliedAgainAfterPruning", datedRequestIsNotAppliedAgainAfterPruning},
		{"MessageFromTheFutureRaisesNoHorizon", messageFromTheFutureRaisesNoHorizon},
		{"DoPrunesAndThenForgets", doPrunesAndThenForgets},
		{"RetentionIsRecordedByUseAndNotByOpening", retentionIsRecordedByUseAndNotByOpening},
		{"ReplayDuringPruningAppliesNothing", replayDuringPruningAppliesNothing},
	}
}

// aged returns a message that was sent so long ago.
func (f *fixture) aged(id, value string, age time.Duration) *consumer.Message {
	m := f.message(id, value)
	m.Time = m.Time.Add(-age)
	return m
}

// pruneAway returns once m's id is gone.
func (f *fixture) pruneAway(m *consumer.Message) {
	f.Helper()
	pruner := f.open(Config{Retention: retention})
	f.await("the id to be pruned", func() bool {
		_, err := pruner.Prune(f.ctx)
		f.must(err)
		return f.lookup(pruner, m)[0].State != dedup.ClaimApplied
	})
}

func youngIDsAndOtherStoresAreNotPruned(f *fixture) {
	old := f.aged("1", "10", 48*time.Hour)
	other := f.open(Config{Name: "other"})
	f.deliver(other, old)
	f.deliver(f.store, old)
	// An id's age is also counted from when it was applied, or a backlog would be pruned as it is handled.
	for _, store := range []Store{f.store, f.open(Config{Retention: time.Hour})} {
		deleted, err := store.Prune(f.ctx)
		f.must(err)
		equal(f, "ids deleted", deleted, 0)
	}
	f.pruneAway(old)
	equal(f, "the other store's claim", f.lookup(other, old)[0].State, dedup.ClaimApplied)
	f.deliver(other, f.aged("2", "20", 49*time.Hour))
	f.wantEffects("1=10", "1=10", "2=20")
}

func replayOfAPrunedMessageIsNotApplied(f *fixture) {
	old := f.aged("1", "10", time.Hour)
	f.deliver(f.store, old)
	f.pruneAway(old)

	older, undated, newer := f.aged("2", "20", 2*time.Hour), f.message("3", "30"), f.aged("4", "40", time.Minute)
	undated.Time = time.Time{}
	elsewhere := f.aged("5", "50", 2*time.Hour)
	elsewhere.Topic = "refunds"
	// The horizon binds a process that sets no retention too.
	for _, m := range []*consumer.Message{old, older, undated} {
		equal(f, "the state of "+m.ID(), f.lookup(f.store, m)[0].State, dedup.ClaimExpired)
		f.wantSetAside(f.store, m)
	}
	f.deliver(f.store, newer, elsewhere)
	f.wantEffects("1=10", "4=40", "5=50")
}

func replayOfALaterCopyOrConflictIsNotApplied(f *fixture) {
	for _, value := range []string{"10", "99"} {
		first, later := f.aged(value, "10", 2*time.Hour), f.aged(value, value, time.Hour)
		first.Topic, later.Topic = "topic-"+value, "topic-"+value
		f.deliver(f.store, first)
		f.deliver(f.store, later)
		f.pruneAway(first)
		f.wantSetAside(f.store, later)
	}
	f.wantEffects("10=10", "99=10")
}

func replayOfAPrunedRequestIsNotApplied(f *fixture) {
	m := f.aged("1", "10", time.Minute)
	_, err := f.store.Do(f.ctx, requestOf(m), recording("via Do"))
	f.must(err)
	f.pruneAway(m)
	f.wantSetAside(f.store, m)
	f.wantEffects("via Do")
}

func resendThatWaitedInTheLogPastPruningIsNotApplied(f *fixture) {
	first := f.message("1", "10")
	f.deliver(f.store, first)
	f.pruneAway(first)

	sentAfter := func(id string, delay time.Duration) *consumer.Message {
		m := f.message(id, "10")
		m.Time = first.Time.Add(delay)
		return m
	}
	for _, delay := range []time.Duration{time.Millisecond, retention} {
		equal(f, "the state of a resend", f.lookup(f.store, sentAfter("1", delay))[0].State, dedup.ClaimExpired)
	}
	f.wantSetAside(f.store, sentAfter("1", time.Millisecond))
	f.deliver(f.store, sentAfter("2", retention+time.Millisecond))
	f.wantEffects("1=10", "2=10")
}

func datedRequestIsNotAppliedAgainAfterPruning(f *fixture) {
	old := f.aged("1", "10", time.Hour)
	request := requestOf(old)
	request.Time = old.Time
	_, err := f.store.Do(f.ctx, request, recording("first"))
	f.must(err)
	f.pruneAway(old)

	// The second refusal shows that the first left no claim.
	for _, delay := range []time.Duration{0, retention} {
		request.Time = old.Time.Add(delay)
		_, err = f.store.Do(f.ctx, request, f.never)
		f.wantError(err, dedup.ErrExpired)
	}
	request.ID, request.Time = "2", old.Time.Add(time.Minute)
	_, err = f.store.Do(f.ctx, request, recording("newer"))
	f.must(err)
	f.wantEffects("first", "newer")
}

func messageFromTheFutureRaisesNoHorizon(f *fixture) {
	future, old := f.aged("1", "10", -time.Hour), f.aged("2", "20", time.Hour)
	f.deliver(f.store, future, old)
	f.pruneAway(old)
	f.deliver(f.store, future, f.message("3", "30"))
	f.wantEffects("1=10", "2=20", "3=30")
}

func doPrunesAndThenForgets(f *fixture) {
	store := f.open(Config{Retention: retention})
	runs := 0
	f.await("the request to run again", func() bool {
		result, err := store.Do(f.ctx, dedup.Request{ID: "1"}, recording("ran"))
		if f.must(err); !result.Duplicate {
			runs++
		}
		return runs == 2
	})
	f.wantEffects("ran", "ran")
}

func replayDuringPruningAppliesNothing(f *fixture) {
	var log []*consumer.Message
	for i := range 100 {
		log = append(log, f.aged(strconv.Itoa(i), "10", time.Hour-time.Duration(i)*time.Second))
	}
	// This one is not replayed, so it shows when Maintain has been through.
	witness := f.aged("witness", "10", time.Minute)
	f.deliver(f.store, append(log, witness)...)

	ctx, stop := context.WithCancel(f.ctx)
	var instances errgroup.Group
	defer func() {
		stop()
		f.must(instances.Wait())
	}()
	for range 3 {
		handler := f.open(Config{Retention: retention}).Handler(apply)
		instances.Go(func() error { return handler.Maintain(ctx, []string{topic}) })
	}
	replay := f.store.Handler(apply)
	f.await("the ids to be pruned", func() bool {
		pruned := f.lookup(f.store, witness)[0].State == dedup.ClaimExpired
		for _, m := range log {
			if err := offer(f.ctx, replay, m); !consumer.IsPermanent(err) {
				f.must(err)
			}
		}
		return pruned
	})
	equal(f, "effects", len(f.effects()), len(log)+1)
}
