package outboxcontract

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func rivalTests() []test {
	return []test{
		{"RelaysShareTheKeysAndHandThemOnWithoutCopies", relaysShareTheKeysAndHandThemOnWithoutCopies},
		{"DeadRelaysRowsAreSentAgainWithTheirIDs", deadRelaysRowsAreSentAgainWithTheirIDs},
		{"LeaseFromAClockThatWasAheadHoldsNothingUp", leaseFromAClockThatWasAheadHoldsNothingUp},
		{"StalledRelayThatWakesAddsOnlyCopies", func(f *Fixture) { stalledRelayIsReplaced(f, true) }},
		{"RelayCutOffFromTheBrokersStepsAside", func(f *Fixture) { stalledRelayIsReplaced(f, false) }},
	}
}

// FeedUntil commits one message for each of 50 keys, over and over, until done.
func (f *Fixture) FeedUntil(what string, history History, done func() bool) {
	f.Helper()
	f.Await(what, func() bool {
		f.Commit(history.Add(50)...)
		f.AwaitBacklog(0)
		return done()
	})
}

func relaysShareTheKeysAndHandThemOnWithoutCopies(f *Fixture) {
	want := History{}
	a, b, c := f.StartRelay(), f.StartRelay(), f.StartRelay()
	f.FeedUntil("three relays have even shares, and each has sent", want, func() bool {
		for _, r := range []*Relay{a, b, c} {
			if s := r.Stats(); s.Sent == 0 || s.Buckets < 21 {
				return false
			}
		}
		return true
	})
	f.Commit(want.Add(500)...)
	b.Stop()
	f.FeedUntil("two relays have half each", want, func() bool { return a.Stats().Buckets == 32 && c.Stats().Buckets == 32 })
	f.ExpectOnce(Topic, want)
}

func deadRelaysRowsAreSentAgainWithTheirIDs(f *Fixture) {
	want := History{}
	f.Commit(want.Add(20)...)
	dead := f.NewRelay(outbox.Config{Lease: ShortLease}, producer.Config{})
	dead.SQL.Cut(deleteRows)
	dead.Start()
	defer dead.SQL.Mend()
	f.Await("the rows are sent", func() bool { return dead.Stats().Sent > 0 })
	dead.SQL.Cut("")

	f.Commit(want.Add(20)...)
	f.StartRelay()
	f.AwaitBacklog(0)
	if copies := f.Expect(Topic, want); int64(copies) != dead.Stats().Sent {
		f.Errorf("%d messages were sent again, want the %d that were not deleted", copies, dead.Stats().Sent)
	}
}

// A dead relay's lease looks like this after a failover to a server whose clock is behind.
func leaseFromAClockThatWasAheadHoldsNothingUp(f *Fixture) {
	leases := fmt.Sprintf(`[{"relay":"dead","buckets":%d,"expires":%d,"length":5000}]`, ^uint64(0), time.Now().Add(24*time.Hour).UnixMilli())
	f.Exec(fmt.Sprintf("UPDATE onceward_outbox_state SET leases = X'%x'", leases))
	want := History{}
	f.Commit(want.Add(20)...)
	f.StartRelay()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, want)
}

// stalledRelayIsReplaced stops a relay with messages on their way, and if frozen
// keeps it from the database too. They arrive after later ones from its successor.
func stalledRelayIsReplaced(f *Fixture, frozen bool) {
	want := History{}
	f.Commit(append(want.Add(20), want.Add(20)...)...)
	stalled := f.NewRelay(outbox.Config{Lease: ShortLease}, producer.Config{})
	release := stalled.Cable.Hold("key-")
	defer release()
	stalled.Start()
	f.Await("its messages are on their way", func() bool { return stalled.Cable.Held.Load() > 0 })
	if frozen {
		stalled.SQL.Cut("")
	}

	successor := f.StartRelay()
	f.Commit(want.Add(20)...)
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, want)
	successor.Stop()

	f.Commit(want.Add(20)...)
	stalled.SQL.Mend()
	release()
	f.AwaitBacklog(0)
	if copies := f.Expect(Topic, want); copies == 0 {
		f.Error("the stalled relay's messages never arrived")
	}
}
