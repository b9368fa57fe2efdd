package outboxcontract

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func rivalTests() []test {
	return []test{
		{"RelaysShareTheKeysAndHandThemOnWithoutCopies", relaysShareTheKeysAndHandThemOnWithoutCopies},
		{"DeadRelaysRowsAreSentAgainWithTheirIDs", deadRelaysRowsAreSentAgainWithTheirIDs},
		{"LeaseFromAClockThatWasAheadHoldsNothingUp", leaseFromAClockThatWasAheadHoldsNothingUp},
		{"LeaseIsKeptThroughASlowRead", leaseIsKeptThroughASlowRead},
		{"LeaseThatIsWrittenAfterRunHasEndedIsVoid", leaseThatIsWrittenAfterRunHasEndedIsVoid},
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
	dead := f.NewRelay(outbox.Config{LeaseTime: ShortLease}, producer.Config{})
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

// Reading past millions of rows that are held up takes longer than an idle relay keeps its buckets.
func leaseIsKeptThroughASlowRead(f *Fixture) {
	f.Commit(Message("k", "v"))
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	var slowed atomic.Bool
	r.SQL.Before = func(statement string) {
		if strings.HasPrefix(statement, readRows) && r.Stats().Sent == 0 {
			slowed.Store(true)
			time.Sleep(1200 * time.Millisecond)
		}
	}
	r.Start()
	f.Await("a read is slow", slowed.Load)
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {"v"}})
}

// A server goes on with a statement that its client has stopped waiting for.
func leaseThatIsWrittenAfterRunHasEndedIsVoid(f *Fixture) {
	const readLeases, writeLeases = "SELECT turn", "UPDATE onceward_outbox_state SET turn"
	f.Commit(Message("k", "v"))
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	ctx, stop := context.WithCancel(f.Ctx)
	defer stop()
	var late string
	r.SQL.Before = func(statement string) {
		if strings.HasPrefix(statement, writeLeases) && late == "" {
			late = statement
			r.SQL.Cut(writeLeases)
			stop()
		} else if strings.HasPrefix(statement, readLeases) {
			r.SQL.Mend()
		}
	}
	f.Must(r.Run(ctx))
	f.Exec(late)
	if leases := f.leases(); leases != "[]" {
		f.Errorf("the relay has left %s", leases)
	}
}

func (f *Fixture) leases() (leases string) {
	f.Helper()
	f.Must(f.DB.QueryRowContext(f.Ctx, "SELECT leases FROM onceward_outbox_state").Scan(&leases))
	return leases
}

// stalledRelayIsReplaced stops a relay with messages on their way, and if frozen
// keeps it from the database too. They arrive after later ones from its successor.
func stalledRelayIsReplaced(f *Fixture, frozen bool) {
	want := History{}
	f.Commit(append(want.Add(20), want.Add(20)...)...)
	stalled := f.NewRelay(outbox.Config{LeaseTime: ShortLease}, producer.Config{})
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
