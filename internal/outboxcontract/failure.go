package outboxcontract

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// The beginnings of a relay's statements.
const (
	lookForRows = "SELECT EXISTS"
	readRows    = "SELECT seq, key_hash"
	loadLarge   = "SELECT large_message"
	copyRows    = "INSERT INTO onceward_outbox_shelf"
	deleteRows  = "DELETE"
)

// largeValue is one that a relay reads by a statement of its own.
func largeValue(start string) string { return start + strings.Repeat("x", 2000) }

func failureTests() []test {
	return []test{
		{"MissingTopicHoldsUpNoOtherAndLosesNothing", missingTopicHoldsUpNoOtherAndLosesNothing},
		{"MessageThatTheBrokerRefusesHoldsOnlyItsKey", messageThatTheBrokerRefusesHoldsOnlyItsKey},
		{"NextPageDoesNotPassAFailedSend", nextPageDoesNotPassAFailedSend},
		{"DeletingAnUnsendableRowFreesItsKey", deletingAnUnsendableRowFreesItsKey},
		{"DatabaseOutageMakesNoCopies", databaseOutageMakesNoCopies},
		{"BrokerOutageMakesNoCopies", brokerOutageMakesNoCopies},
		{"LateDeleteSparesANewRowWithTheSameSeq", lateDeleteSparesANewRowWithTheSameSeq},
		{"LargeRowThatVanishesIsNotTakenForAnother", largeRowThatVanishesIsNotTakenForAnother},
		{"ClosedProducerEndsRunAndKeepsTheRows", closedProducerEndsRunAndKeepsTheRows},
	}
}

func missingTopicHoldsUpNoOtherAndLosesNothing(f *Fixture) {
	// It differs from Topic only in case, which a text column would overlook.
	const missing, rows = "Events", 1000
	late := History{}
	var msgs []kafka.Message
	for range rows / 10 {
		msgs = append(msgs, late.Add(10)...)
	}
	for i := range msgs {
		msgs[i].Topic = missing
	}
	f.Commit(msgs...)
	r := f.StartRelay()
	f.Await("a send has failed", func() bool { return r.Stats().Failed > 0 })
	want := History{}
	f.Commit(want.Add(10)...)
	f.AwaitBacklog(rows)
	f.ExpectOnce(Topic, want)

	f.Must(f.Cluster().CreateTopic(f.Ctx, missing, partitions))
	f.AwaitBacklog(0)
	f.ExpectOnce(missing, late)
}

func messageThatTheBrokerRefusesHoldsOnlyItsKey(f *Fixture) {
	want := History{"k": {"before"}}
	msgs := append(want.Add(30), Message("k", "before"), Message("k", "poison"))
	var behind []string
	for i := range 40 {
		behind = append(behind, fmt.Sprint("behind ", i))
		msgs = append(append(msgs, Message("k", behind[i])), want.Add(30)...)
	}
	f.Commit(msgs...)
	r := f.NewRelay(outbox.Config{}, producer.Config{MaxBatchBytes: 1000})
	r.Cable.Spoil("poison")
	r.Start()
	f.AwaitBacklog(41)
	spoilt := r.Cable.Spoilt.Load()
	f.Await("the message is tried again", func() bool { return r.Cable.Spoilt.Load() > spoilt })
	f.ExpectOnce(Topic, want)

	r.Cable.Spoil("")
	f.AwaitBacklog(0)
	want["k"] = append(append(want["k"], "poison"), behind...)
	f.ExpectOnce(Topic, want)
}

// The producer fails what is queued behind a failed message, but not what comes later.
func nextPageDoesNotPassAFailedSend(f *Fixture) {
	// The first two fill a page, and are too large to share a batch.
	values := []string{strings.Repeat("x", 600<<10), "poison" + strings.Repeat("x", 600<<10), largeValue("behind")}
	f.Commit(Message("k", values[0]), Message("k", values[1]), Message("k", values[2]))
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	r.Cable.Spoil("poison")
	var loads atomic.Int64
	r.SQL.Before = func(statement string) {
		if !strings.HasPrefix(statement, loadLarge) || loads.Add(1) != 2 {
			return
		}
		_ = r.Producer.Flush(f.Ctx) // which waits for the refusal
		if spoilt, failed := r.Cable.Spoilt.Load(), r.Stats().Failed; spoilt == 0 || failed > 0 {
			f.Errorf("before the second page, %d batches were spoilt and %d passes had failed", spoilt, failed)
		}
	}
	r.Start()
	f.Await("a send has failed", func() bool { return loads.Load() >= 2 && r.Stats().Failed > 0 })
	r.Cable.Spoil("")
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": values})
}

func deletingAnUnsendableRowFreesItsKey(f *Fixture) {
	f.Commit(Message("large", strings.Repeat("x", 1000)), Message("corrupt", "v"),
		Message("large", "behind"), Message("corrupt", "behind"), Message("other", "v"))
	pending := f.Pending()
	f.Exec(fmt.Sprintf("UPDATE onceward_outbox SET message = x'ff' WHERE seq = %d", pending[1].Seq))
	f.NewRelay(outbox.Config{}, producer.Config{MaxBatchBytes: 1000}).Start()
	f.AwaitBacklog(4)
	f.ExpectOnce(Topic, History{"other": {"v"}})

	f.Exec(fmt.Sprintf("DELETE FROM onceward_outbox WHERE seq IN (%d, %d)", pending[0].Seq, pending[1].Seq))
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"other": {"v"}, "large": {"behind"}, "corrupt": {"behind"}})
}

func databaseOutageMakesNoCopies(f *Fixture) {
	r, want := f.StartRelay(), History{}
	for _, step := range []string{"", readRows, loadLarge, deleteRows} {
		refused := r.SQL.Refused()
		r.SQL.Cut(step)
		want["large"] = append(want["large"], largeValue(step))
		f.Commit(append(want.Add(20), Message("large", largeValue(step)))...)
		f.Await("statements fail at "+step, func() bool { return r.SQL.Refused() >= refused+2 })
		r.SQL.Mend()
		f.AwaitBacklog(0)
	}
	f.ExpectOnce(Topic, want)
}

func brokerOutageMakesNoCopies(f *Fixture) {
	r, want := f.StartRelay(), History{}
	f.Cluster().DropAcks(1)
	f.Commit(want.Add(20)...)
	f.AwaitBacklog(0)
	if f.Cluster().Stats().DuplicateBatches == 0 {
		f.Error("the producer never had to retry")
	}
	f.Cluster().PowerLoss()
	reads := len(r.SQL.Seen(readRows))
	f.Commit(want.Add(20)...)
	f.Await("the relay has read the rows", func() bool { return len(r.SQL.Seen(readRows)) > reads })
	r.awaitLooks(2)
	f.Commit(want.Add(20)...)
	f.AwaitBacklog(40)
	f.Must(f.Cluster().Restart())
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, want)
}

// A replica that takes over without the latest rows numbers new ones as it did those.
func lateDeleteSparesANewRowWithTheSameSeq(f *Fixture) {
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	r.SQL.Cut(deleteRows)
	f.Commit(Message("k", "old"))
	old := f.Pending()[0]
	r.Start()
	f.Await("the row is sent", func() bool { return r.Stats().Sent == 1 })
	f.Commit(Message("k", "new"))
	f.Exec(fmt.Sprintf("DELETE FROM onceward_outbox WHERE seq = %d", old.Seq))
	f.Exec(fmt.Sprintf("UPDATE onceward_outbox SET seq = %d, enqueued_at = enqueued_at + 1", old.Seq))
	r.SQL.Mend()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {"old", "new"}})
}

// Here too a new row has the seq of one that the relay has read, but for its large message.
func largeRowThatVanishesIsNotTakenForAnother(f *Fixture) {
	f.Commit(Message("k", largeValue("first")), Message("k", "second"))
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	renew := sync.OnceFunc(func() { f.Exec("UPDATE onceward_outbox SET enqueued_at = enqueued_at + 1 WHERE seq = 1") })
	r.SQL.Before = func(statement string) {
		if strings.HasPrefix(statement, loadLarge) {
			renew()
		}
	}
	r.Start()
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {largeValue("first"), "second"}})
}

func closedProducerEndsRunAndKeepsTheRows(f *Fixture) {
	r := f.NewRelay(outbox.Config{}, producer.Config{})
	f.Must(r.Producer.Close())
	f.Commit(Message("k", "v"))
	if err := r.Run(f.Ctx); !errors.Is(err, producer.ErrClosed) {
		f.Errorf("Run returned %v", err)
	}
	f.StartRelay() // which would wait an hour, had the first kept its lease
	f.AwaitBacklog(0)
	f.ExpectOnce(Topic, History{"k": {"v"}})
}
