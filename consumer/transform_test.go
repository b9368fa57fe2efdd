package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

const outTopic = "invoices"

type transformFunc = func(context.Context, *producer.Tx, *consumer.Message) error

func newTransformRig(t *testing.T, partitions int) *rig {
	r := newRig(t, partitions)
	r.must(r.CreateTopic(r.ctx, outTopic, 1))
	return r
}

func (r *rig) transactor(id string, dialer *kafka.Dialer) *producer.Producer {
	p, err := producer.New(producer.Config{Brokers: r.Addrs(), TransactionalID: id, Dialer: dialer, Logger: slog.New(slog.DiscardHandler)})
	r.must(err)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

func (r *rig) transform(c *consumer.Consumer, p *producer.Producer, f transformFunc) *running {
	ctx, cancel := context.WithCancel(r.ctx)
	run := &running{rig: r, cancel: cancel, done: make(chan error, 1)}
	go func() { run.done <- c.Transform(ctx, p, f) }()
	return run
}

func forward(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
	return tx.SendAsync(ctx, producer.WithID(kafka.Message{Topic: outTopic, Key: m.Key}, m.ID()), nil)
}

// wantForwarded checks that the output holds each message once, but for the dead.
func (r *rig) wantForwarded(dead ...int) {
	r.t.Helper()
	r.until("the output is committed", func() bool { return len(r.contents(outTopic)) >= r.sent-len(dead) })
	var l ledger
	for _, m := range r.contents(outTopic) {
		r.must(l.apply(r.ctx, m))
	}
	for _, id := range dead {
		l.effects = append(l.effects, effect{id, "dead " + strconv.Itoa(id)})
	}
	r.wantEachOnce(&l)
}

func TestTransformAbortsOnFailureAndCommitsOnlyInTransactions(t *testing.T) {
	t.Parallel()
	r := newTransformRig(t, 2)
	r.must(r.CreateTopic(r.ctx, deadTopic, 1))
	r.send(keys(100, 10)...)
	var tap tap
	c := r.consumer(consumer.Config{Dialer: tap.dialer(), DeadLetterTopic: deadTopic})
	run := r.transform(c, r.transactor("a", nil), func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
		err := forward(ctx, tx, m)
		switch {
		case m.ID() == "30" && m.Attempt() < 3:
			return errDeclined
		case m.ID() == "50" && m.Attempt() < 2:
			panic("no such field")
		case m.ID() == "70":
			return consumer.Permanent(errDeclined)
		}
		return err
	})
	r.awaitNoLag()
	run.stop()
	r.wantForwarded(70)
	r.until("the dead letter is committed", func() bool { return len(r.contents(deadTopic)) == 1 })
	if err := c.Run(r.ctx, new(ledger).handler()); err == nil {
		t.Error("Run was accepted after Transform")
	}
	if r.must(c.Close()); tap.count(kmsg.OffsetCommit) > 0 {
		t.Errorf("%d ordinary commits", tap.count(kmsg.OffsetCommit))
	}
}

func TestTransformCommitsOverAnAbortedTail(t *testing.T) {
	t.Parallel()
	r := newTransformRig(t, 1)
	err := r.transactor("upstream", nil).Transact(r.ctx, func(tx *producer.Tx) error {
		return errors.Join(tx.Send(r.ctx, kafka.Message{Topic: topic}), errDeclined)
	})
	if !errors.Is(err, errDeclined) {
		t.Fatal(err)
	}
	r.transform(r.consumer(consumer.Config{}), r.transactor("a", nil), forward)
	r.until("the offset is past the marker", func() bool { return r.committed() == 2 })
	if got := r.contents(outTopic); len(got) > 0 {
		t.Errorf("%d messages were forwarded", len(got))
	}
}

func TestLostPartitionAbortsTheTransaction(t *testing.T) {
	t.Parallel()
	r := newTransformRig(t, 1)
	r.send("a", "a", "a")
	var tap tap
	stalled, wake := make(chan struct{}, 10), make(chan struct{})
	// The producer keeps its network, so only the group's coordinator can stop it.
	zombie := r.transform(r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession}), r.transactor("a", nil),
		func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
			stalled <- struct{}{}
			return errors.Join(forward(ctx, tx, m), hold(r.ctx, wake))
		})
	receive(r, stalled, "the function")
	tap.sever()
	r.transform(r.consumer(consumer.Config{}), r.transactor("b", nil), forward)
	r.awaitNoLag()
	close(wake)
	r.awaitLog(1, "will be retried")
	zombie.stop()
	r.wantForwarded()
}

func TestTransactionInDoubtIsSettledByTheGroupsOffsets(t *testing.T) {
	t.Parallel()
	r := newTransformRig(t, 1)
	r.send("a", "a", "a")
	answer := make(chan struct{})
	var withheld atomic.Bool
	tap := editing(func(resp *kmsg.EndTxnResponse) {
		if resp.ErrorCode == 0 && !withheld.Swap(true) {
			_ = hold(r.ctx, answer)
		}
	})
	var lost atomic.Int64
	p := r.transactor("a", tap.dialer())
	c := r.consumer(consumer.Config{MaxProcessingTime: 2 * time.Second, OnLost: func([]consumer.Partition) {
		if lost.Add(1) == 1 {
			close(answer)
		}
	}})
	r.transform(c, p, forward)
	receive(r, answer, "the doubt")
	r.send("a")
	r.awaitNoLag()
	r.wantForwarded()
}

// In an outage the coordinator's time-out can come before the producer's own.
func TestTransactionThatTheCoordinatorAbortedCountsNoAttempt(t *testing.T) {
	t.Parallel()
	for _, code := range []kafka.Error{kafka.InvalidTransactionState, kafka.InvalidProducerEpoch} {
		r := newTransformRig(t, 1)
		r.must(r.CreateTopic(r.ctx, deadTopic, 1))
		r.send("a")
		var refused atomic.Bool
		tap := editing(func(resp *kmsg.TxnOffsetCommitResponse) {
			if !refused.Swap(true) {
				resp.Topics[0].Partitions[0].ErrorCode = int16(code)
			}
		})
		run := r.transform(r.consumer(consumer.Config{MaxAttempts: 1, DeadLetterTopic: deadTopic}), r.transactor("a", tap.dialer()), forward)
		r.awaitNoLag()
		run.stop()
		if dead := r.contents(deadTopic); len(dead) > 0 || !refused.Load() {
			t.Fatalf("after %q: %d dead letters; refused: %v", code.Title(), len(dead), refused.Load())
		}
		r.wantForwarded()
	}
}

func TestTransformEndsIfItsProducerCannotTransact(t *testing.T) {
	t.Parallel()
	r := newTransformRig(t, 1)
	r.send("a")
	c := r.consumer(consumer.Config{})
	if err := r.transform(c, r.producer, forward).result(); err == nil {
		t.Error("a producer without a transactional id was accepted")
	}
	run := r.transform(c, r.transactor("a", nil), forward)
	r.awaitNoLag()
	r.must(r.transactor("a", nil).Transact(r.ctx, func(*producer.Tx) error { return nil }))
	r.send("a")
	if err := run.result(); !errors.Is(err, producer.ErrFenced) {
		t.Errorf("Transform returned %v, want ErrFenced", err)
	}
	if got := offsets(r.contents(outTopic)); !slices.Equal(got, []int64{0}) {
		t.Errorf("the output has offsets %v", got)
	}
	r.wantCommitted(1)
}

func TestTransformEndsTheTransactionThatItsPredecessorLeftOpen(t *testing.T) {
	t.Parallel()
	r := newTransformRig(t, 1)
	r.send("a")
	pending, gone := make(chan struct{}), make(chan error, 1)
	ctx, cancel := context.WithCancel(r.ctx)
	defer func() { cancel(); _ = receive(r, gone, "the end of the predecessor") }()
	crashed := r.transactor("a", nil)
	go func() {
		gone <- crashed.Transact(ctx, func(tx *producer.Tx) error {
			err := tx.CommitOffsets(ctx, producer.GroupOffsets{
				GroupID: group, Generation: -1, Offsets: []producer.Offset{{Topic: topic, Offset: 1, LeaderEpoch: -1}},
			})
			if err == nil {
				close(pending)
			}
			return errors.Join(err, hold(ctx, nil))
		})
	}()
	receive(r, pending, "the offsets to be pending")
	r.transform(r.consumer(consumer.Config{}), r.transactor("a", nil), forward)
	begun := time.Now()
	r.until("the message is done", func() bool { return r.committed() == 1 || time.Since(begun) > 15*time.Second })
	r.wantCommitted(1) // long before the transaction's time-out
	r.wantForwarded()
}
