package scenario_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire/wiretest"
	"github.com/onceward/onceward/producer"
)

// txRig is a sendRig of two partitions, with a transactional id and a group.
type txRig struct {
	*sendRig
	id, group string
	older     bool // the relay hides that the brokers have KIP-890
}

func eachTxRig(t *testing.T, test func(txRig)) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) {
		for _, protocol := range []string{"KIP-890", "older"} {
			t.Run(protocol, func(t *testing.T) {
				r := txRig{newSendRig(t, c, 2), c.Name(t), c.Name(t), protocol == "older"}
				if r.older {
					r.relay.Always(kmsg.ApiVersions, wiretest.HideFeatures)
				}
				test(r)
			})
		}
	})
}

func (r txRig) start() *producer.Producer { return r.relayed(producer.Config{TransactionalID: r.id}) }

func (r txRig) offsets(offset int64) producer.GroupOffsets {
	return producer.GroupOffsets{GroupID: r.group, Generation: -1, Offsets: []producer.Offset{{Topic: r.topic, Offset: offset, LeaderEpoch: -1}}}
}

// work sends value to both partitions and commits offset, and once all is
// stored does as then says, if that is set.
func (r txRig) work(value string, offset int64, then func() error) func(*producer.Tx) error {
	return func(tx *producer.Tx) error {
		stored := make(chan error, 1)
		err := errors.Join(tx.SendAsync(r.ctx, r.to(0, value), func(_ kafka.Message, err error) { stored <- err }),
			tx.Send(r.ctx, r.to(1, value)), tx.CommitOffsets(r.ctx, r.offsets(offset)))
		if err != nil || then == nil {
			return err
		}
		if err := <-stored; err != nil {
			return err
		}
		return then()
	}
}

func (r txRig) expectWork(values string, offset int64) {
	r.t.Helper()
	r.expect(values, values)
	if diff := cmp.Diff(map[int]int64{0: offset}, r.Committed(r.t, r.group, r.topic)); diff != "" {
		r.t.Fatalf("the group's offsets differ (-want +got):\n%s", diff)
	}
}

func TestTransactionsTakeEffectWholeOrNotAtAll(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		p := r.relayed(producer.Config{TransactionalID: r.id, Compression: kafka.Zstd})
		declined := errors.New("declined")
		r.must(p.Transact(r.ctx, r.work("a", 1, nil)))
		r.must(p.Transact(r.ctx, r.work("b", 2, nil)))
		r.fails(p.Transact(r.ctx, r.work("declined", 3, func() error { return declined })), declined, false)
		r.fails(p.Transact(r.ctx, func(tx *producer.Tx) error {
			return errors.Join(tx.SendAsync(r.ctx, r.to(0, "hasty"), nil), declined)
		}), declined, false)
		r.expectWork("a b", 2)

		r.must(p.Transact(r.ctx, r.work("c", 4, nil)))
		r.must(p.Transact(r.ctx, func(tx *producer.Tx) error { return tx.CommitOffsets(r.ctx, r.offsets(5)) }))
		r.expectWork("a b c", 5)
		if log := r.read()[0]; (log[0].ProducerEpoch == log[1].ProducerEpoch) != r.older {
			r.t.Errorf("two transactions in a row had epochs %d and %d", log[0].ProducerEpoch, log[1].ProducerEpoch)
		}
	})
}

func TestSuccessorFencesAProducerAndAbortsItsTransaction(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		zombie, successor := r.start(), r.start()
		r.fails(zombie.Transact(r.ctx, r.work("zombie", 9, func() error {
			return successor.Transact(r.ctx, r.work("a", 1, nil))
		})), producer.ErrFenced, false)
		r.fails(zombie.Transact(r.ctx, r.work("again", 9, nil)), producer.ErrFenced, false)

		// One that was idle learns of it while its successor has a transaction open, which survives.
		r.must(r.start().Transact(r.ctx, r.work("b", 2, func() error {
			r.fails(successor.Transact(r.ctx, r.work("late", 9, nil)), producer.ErrFenced, false)
			return nil
		})))
		r.expectWork("a b", 2)
	})
}

func TestTransactionOutlastsALostReplyToEachOfItsRequests(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		keys := []kmsg.Key{kmsg.InitProducerID, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}
		if r.older {
			keys = append(keys, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn)
		}
		var faults []<-chan struct{}
		for _, key := range keys {
			faults = append(faults, r.relay.Once(key, wiretest.LoseAnswer))
		}
		p := r.start()
		r.must(p.Transact(r.ctx, r.work("a", 1, nil)))
		faults = append(faults, r.relay.Once(kmsg.EndTxn, wiretest.LoseAnswer))
		r.fails(p.Transact(r.ctx, r.work("aborted", 9, func() error { return errors.ErrUnsupported })), errors.ErrUnsupported, false)
		r.must(p.Transact(r.ctx, r.work("b", 2, nil)))
		for _, fault := range faults {
			wait.Receive(r.t, fault)
		}
		r.expectWork("a b", 2)
	})
}

func TestCommitThatCannotBeSettledIsUnknown(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		p := r.start()
		ctx, giveUp := context.WithCancel(r.ctx)
		defer giveUp()
		r.relay.Once(kmsg.EndTxn, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
			forward()
			r.relay.SetDown(true)
			giveUp()
			return nil
		})
		r.fails(p.Transact(ctx, r.work("a", 1, nil)), context.Canceled, true)
		r.relay.SetDown(false)
		r.must(p.Transact(r.ctx, r.work("b", 2, nil)))

		// Once a successor has the id, the coordinator no longer tells how the commit ended.
		r.relay.Once(kmsg.EndTxn, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
			forward()
			if err := r.start().Transact(r.ctx, r.work("d", 4, nil)); err != nil {
				r.t.Error(err)
			}
			return nil
		})
		r.fails(p.Transact(r.ctx, r.work("c", 3, nil)), producer.ErrFenced, true)
		r.expectWork("a b c d", 4)
	})
}

func TestProducerCarriesOnAfterItsTransactionTimedOut(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		// The older protocol cannot recover from an abort by the coordinator. So
		// there the producer aborts, and under KIP-890 it is kept from doing so.
		if r.older {
			r.relay.Always(kmsg.InitProducerID, func(req kmsg.Request, forward func() kmsg.Response) kmsg.Response {
				req.(*kmsg.InitProducerIDRequest).TransactionTimeoutMillis = 600_000
				return forward()
			})
		}
		p := r.relayed(producer.Config{TransactionalID: r.id, TransactionTimeout: 4 * time.Second})
		r.fails(p.Transact(r.ctx, r.work("slow", 9, func() error {
			r.relay.SetDown(!r.older)
			r.expect("", "")
			r.relay.SetDown(false)
			return nil
		})), producer.ErrTransactionTimeout, false)
		r.must(p.Transact(r.ctx, r.work("a", 1, nil)))
		r.expectWork("a", 1)
	})
}

func TestOffsetsOfAFormerMemberAbortTheTransaction(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		p := r.start()
		r.must(p.Transact(r.ctx, r.work("a", 1, nil)))
		stale := r.offsets(9)
		stale.MemberID, stale.Generation = "gone", 3
		err := p.Transact(r.ctx, func(tx *producer.Tx) error {
			r.must(tx.Send(r.ctx, r.to(0, "stale")))
			_ = tx.CommitOffsets(r.ctx, stale) // ignoring the error must not help
			return nil
		})
		if !errors.Is(err, kafka.UnknownMemberId) && !errors.Is(err, kafka.IllegalGeneration) {
			r.t.Fatalf("got %v", err)
		}
		r.must(p.Transact(r.ctx, r.work("b", 2, nil)))
		r.expectWork("a b", 2)
	})
}

func TestSequenceErrorAbortsTheTransactionAndTheNextWorks(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		p := r.start()
		r.fails(p.Transact(r.ctx, func(tx *producer.Tx) error {
			r.must(tx.Send(r.ctx, r.to(0, "stored")))
			r.relay.Once(kmsg.Produce, r.swallow)
			r.must(tx.Send(r.ctx, r.to(0, "vanished")))
			return tx.SendAsync(r.ctx, r.to(0, "confused"), nil)
		}), kafka.OutOfOrderSequenceNumber, false)
		r.must(p.Transact(r.ctx, r.work("a", 1, nil)))
		r.expectWork("a", 1)
	})
}

func TestTransactionsOfManyMessagesFollowEachOtherAtOnce(t *testing.T) {
	eachTxRig(t, func(r txRig) {
		p := r.relayed(producer.Config{TransactionalID: r.id, MaxBatchBytes: 500})
		var want [2]string
		for round := range 12 {
			var verdict error
			if round%3 == 1 {
				verdict = errors.ErrUnsupported
			}
			r.fails(p.Transact(r.ctx, func(tx *producer.Tx) error {
				for i := range 100 {
					value := fmt.Sprint(round, "/", i)
					r.must(tx.SendAsync(r.ctx, r.to(i%2, value), nil))
					if verdict == nil {
						want[i%2] += " " + value
					}
				}
				return verdict
			}), verdict, false)
		}
		r.expect(want[0][1:], want[1][1:])
	})
}

func TestTransactionOutlastsTheDeathOfItsCoordinator(t *testing.T) {
	t.Parallel()
	kafkatest.EachPrivate(t, func(t *testing.T, c kafkatest.Killable) {
		r := txRig{sendRig: newSendRig(t, c, 2), id: c.Name(t), group: c.Name(t)}
		client, err := cluster.New(c.Addrs(), nil)
		r.must(err)
		defer client.Close()
		p := r.start()
		r.must(p.Transact(r.ctx, r.work("a", 1, func() error {
			node, err := client.TransactionCoordinator(r.ctx, r.id)
			r.must(err)
			c.Kill(t, int(node))
			return nil
		})))
		r.must(p.Transact(r.ctx, r.work("b", 2, nil)))
		r.expectWork("a b", 2)
	})
}
