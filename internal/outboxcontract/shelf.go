package outboxcontract

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// manyRows is enough for a relay to move some to the shelf, and leave some behind.
const manyRows = 2100

var refusingLarge = producer.Config{MaxBatchBytes: 1000}

func shelfTests() []test {
	return []test{
		{"ShelvedKeyKeepsItsOrderUnderANewRelay", shelvedKeyKeepsItsOrderUnderANewRelay},
		{"ShelvedTopicPassesOneThatIsStillMissing", shelvedTopicPassesOneThatIsStillMissing},
		{"RowsShelvedOnTheirWayAreNotSentAgain", rowsShelvedOnTheirWayAreNotSentAgain},
		{"MoveWhoseCopiesAreLostDeletesNothing", moveWhoseCopiesAreLostDeletesNothing},
		{"RelayFrozenBeforeItCopiesIsReplaced", func(f *Fixture) { relayFrozenInAMoveIsReplaced(f, false) }},
		{"RelayFrozenAfterItCopiesIsReplaced", func(f *Fixture) { relayFrozenInAMoveIsReplaced(f, true) }},
		{"RelayThatDiesWhileItClearsTheShelfAddsOnlyCopies", relayThatDiesWhileItClearsTheShelfAddsOnlyCopies},
	}
}

func (f *Fixture) count(table string) (n int) {
	f.Helper()
	f.Must(f.DB.QueryRowContext(f.Ctx, "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

// awaitShelving returns once the queue has lost rows to the shelf.
func (f *Fixture) awaitShelving() {
	f.Helper()
	f.Await("rows are moved to the shelf", func() bool {
		return f.count("onceward_outbox_shelf") > 0 && f.count("onceward_outbox") < manyRows/2
	})
}

// many returns manyRows messages for topic, and records them.
func (h History) many(topic string, keys int) (msgs []kafka.Message) {
	for range manyRows / keys {
		msgs = append(msgs, h.Add(keys)...)
	}
	for i := range msgs {
		msgs[i].Topic = topic
	}
	return msgs
}

// commitJam commits a message that is too much for refusingLarge, and manyRows of its key behind it.
func (f *Fixture) commitJam() History {
	f.Helper()
	jam := History{"key-0": {largeValue("poison")}}
	f.Commit(append([]kafka.Message{Message("key-0", largeValue("poison"))}, jam.many(Topic, 1)...)...)
	return jam
}

// The second relay knows of no held key, and the rows that are left in the queue could be sent.
func shelvedKeyKeepsItsOrderUnderANewRelay(f *Fixture) {
	want := f.commitJam()
	before, backlog := f.Pending(), int64(manyRows+1)
	first := f.NewRelay(outbox.Config{}, refusingLarge).Start()
	f.awaitShelving()
	first.Stop()
	if !slices.EqualFunc(before, f.Pending(), func(a, b outbox.Pending) bool { return a.Seq == b.Seq && a.ID == b.ID }) {
		f.Error("the move changed what is pending")
	}
	if got, err := f.Box.Backlog(f.Ctx); err != nil || got != (outbox.Backlog{Messages: backlog, Oldest: before[0].EnqueuedAt}) {
		f.Errorf("the backlog is %v, %v", got, err)
	}

	second := f.NewRelay(outbox.Config{}, refusingLarge).Start()
	f.Commit(Message("other", "v"))
	f.Await("the message is tried again by itself", func() bool { return second.Stats().Failed > 2 && second.Stats().Sent > 0 })
	f.ExpectOnce(Topic, History{"other": {"v"}})
	second.Stop()
	f.StartRelay()
	f.AwaitBacklog(0)
	want["other"] = []string{"v"}
	f.ExpectOnce(Topic, want)
}

func shelvedTopicPassesOneThatIsStillMissing(f *Fixture) {
	want := History{}
	f.Commit(append(History{}.many("absent", 30)[:200], want.many("late", 30)...)...)
	f.StartRelay()
	f.awaitShelving()
	f.Must(f.Cluster().CreateTopic(f.Ctx, "late", partitions))
	f.AwaitBacklog(200)
	f.ExpectOnce("late", want)
}

// The second topic's leader is another node, so only the first's link is silent.
func rowsShelvedOnTheirWayAreNotSentAgain(f *Fixture) {
	f.nodes = 3
	leaders, topics, partitionOf := map[int]bool{}, []string{}, map[string]int{}
	for i := 0; len(topics) < 2; i++ {
		topic := fmt.Sprint("topic-", i)
		f.Must(f.Cluster().CreateTopic(f.Ctx, topic, partitions))
		leader, err := f.Cluster().Leader(f.Ctx, topic, i%partitions)
		if f.Must(err); !leaders[leader] {
			leaders[leader], topics, partitionOf[topic] = true, append(topics, topic), i%partitions
		}
	}
	want := History{}
	f.Commit(want.many(topics[0], 30)...)
	r := f.NewRelay(outbox.Config{}, producer.Config{Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int {
		return partitionOf[m.Topic]
	})})
	release := r.Cable.Hold("key-")
	defer release()
	r.Start()
	f.Await("its messages are on their way", func() bool { return r.Cable.Held.Load() > 0 })
	f.Await("rows are moved to the shelf", func() bool {
		sent := r.Stats().Sent
		f.Commit(kafka.Message{Topic: topics[1]})
		f.Await("the other topic flows", func() bool { return r.Stats().Sent > sent })
		return f.count("onceward_outbox_shelf") > 0
	})
	release()
	f.AwaitBacklog(0)
	f.ExpectOnce(topics[0], want)
}

// inFirstMove has r call step before it copies rows to the shelf or, if copied, before it deletes them.
func (r *Relay) inFirstMove(copied bool, step func()) {
	isBefore, next := func(s string) bool { return strings.HasPrefix(s, readRows) && strings.HasSuffix(s, "LIMIT 2048") }, copyRows
	if copied {
		isBefore, next = func(s string) bool { return strings.HasPrefix(s, copyRows) }, deleteRows+" onceward_outbox"
	}
	var due atomic.Bool
	step = sync.OnceFunc(step)
	r.SQL.Before = func(statement string) {
		if isBefore(statement) {
			due.Store(true)
		} else if due.Load() && (strings.HasPrefix(statement, next) || strings.HasPrefix(statement, "BEGIN")) {
			step() // On SQLite a statement begins by taking the write lock.
		}
	}
}

// So it is if the database fails over between the two statements of a move.
func moveWhoseCopiesAreLostDeletesNothing(f *Fixture) {
	want := f.commitJam()
	r := f.NewRelay(outbox.Config{}, refusingLarge)
	r.inFirstMove(true, func() { f.Exec("DELETE FROM onceward_outbox_shelf") })
	r.Start()
	f.awaitShelving()
	if moves := len(r.SQL.Seen(copyRows)); moves < 2 {
		f.Errorf("%d moves, so no copies were lost", moves)
	}
	r.Stop()
	f.StartRelay()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, want)
}

// The first relay goes on with its move when the second has sent the rows.
func relayFrozenInAMoveIsReplaced(f *Fixture, copied bool) {
	want := f.commitJam()
	first := f.NewRelay(outbox.Config{LeaseTime: ShortLease}, refusingLarge)
	var frozen atomic.Bool
	woken := make(chan struct{})
	wake := sync.OnceFunc(func() { close(woken) })
	defer wake()
	first.inFirstMove(copied, func() {
		frozen.Store(true)
		<-woken
	})
	first.Start()
	f.Await("the relay is in a move", frozen.Load)
	if shelved := f.count("onceward_outbox_shelf"); (shelved > 0) != copied {
		f.Errorf("%d rows are on the shelf", shelved)
	}
	if backlog, err := f.Box.Backlog(f.Ctx); err != nil || backlog.Messages != manyRows+1 || len(f.Pending()) != manyRows+1 {
		f.Errorf("of %d messages %d are pending, and the backlog is %v, %v", manyRows+1, len(f.Pending()), backlog, err)
	}

	second := f.StartRelay()
	f.AwaitBacklog(0)
	second.Stop()
	f.Commit(want.Add(1)...)
	wake()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, want)
}

func relayThatDiesWhileItClearsTheShelfAddsOnlyCopies(f *Fixture) {
	want := f.commitJam()
	first := f.NewRelay(outbox.Config{}, refusingLarge).Start()
	f.awaitShelving()
	first.Stop()

	dead := f.NewRelay(outbox.Config{LeaseTime: ShortLease}, producer.Config{})
	die := sync.OnceFunc(func() { dead.SQL.Cut("") })
	dead.SQL.Before = func(statement string) {
		if strings.HasPrefix(statement, deleteRows) && strings.Contains(statement, "FROM onceward_outbox_shelf") {
			die()
		}
	}
	dead.Start()
	defer dead.SQL.Mend()
	f.Await("it has sent rows, and cannot delete them", func() bool { return dead.SQL.Refused() > 0 })
	f.Commit(want.Add(1)...)
	f.StartRelay()
	f.AwaitBacklog(0)
	if copies := f.Expect(Topic, want); copies == 0 || int64(copies) != dead.Stats().Sent {
		f.Errorf("%d messages were sent again, want the %d that were not deleted", copies, dead.Stats().Sent)
	}
}
