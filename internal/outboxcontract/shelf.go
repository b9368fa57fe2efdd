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

// The second relay knows of no held key, and the rows that are left in the queue could be sent.
func shelvedKeyKeepsItsOrderUnderANewRelay(f *Fixture) {
	poison := largeValue("poison")
	want := History{"key-0": {poison}}
	f.Commit(append([]kafka.Message{Message("key-0", poison)}, want.many(Topic, 1)...)...)
	before, backlog := f.Pending(), int64(manyRows+1)
	first := f.NewRelay(outbox.Config{}, refusingLarge).Start()
	f.awaitShelving()
	first.Stop()
	if !slices.EqualFunc(before, f.Pending(), func(a, b outbox.Pending) bool { return a.Seq == b.Seq && a.ID == b.ID }) {
		f.Error("the move changed what is pending")
	}
	if got, err := f.Box.Backlog(f.Ctx); err != nil || got != (outbox.Backlog{Count: backlog, Oldest: before[0].EnqueuedAt}) {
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

// So it is if the database fails over between the two statements of a move.
func moveWhoseCopiesAreLostDeletesNothing(f *Fixture) {
	want := History{"key-0": {largeValue("poison")}}
	f.Commit(append([]kafka.Message{Message("key-0", largeValue("poison"))}, want.many(Topic, 1)...)...)
	r := f.NewRelay(outbox.Config{}, refusingLarge)
	var copied atomic.Bool
	lose := sync.OnceFunc(func() { f.Exec("DELETE FROM onceward_outbox_shelf") })
	r.SQL.Before = func(statement string) {
		// On SQLite the second statement begins by taking the write lock.
		second := strings.HasPrefix(statement, "BEGIN") || strings.HasPrefix(statement, deleteRows+" onceward_outbox")
		if strings.HasPrefix(statement, copyRows) {
			copied.Store(true)
		} else if copied.Load() && second {
			lose()
		}
	}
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
