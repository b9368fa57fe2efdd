package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire/wiretest"
	"github.com/onceward/onceward/producer"
)

const txID, group = "checkout-0", "billing"

// txRig is a producer of transactions that reaches a topic of two partitions through a relay.
type txRig struct {
	*producer.Producer
	t       *testing.T
	ctx     context.Context
	cluster *brokertest.Cluster
	relay   *wiretest.Relay
	older   bool
}

func onBothProtocols(t *testing.T, test func(t *testing.T, r txRig)) {
	t.Parallel()
	for _, protocol := range []string{"KIP-890", "older"} {
		t.Run(protocol, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			r := txRig{t: t, ctx: ctx, cluster: brokertest.New(t), relay: new(wiretest.Relay), older: protocol == "older"}
			if r.older {
				r.relay.Always(kmsg.ApiVersions, wiretest.HideFeatures)
			}
			r.Producer = onCluster(t, r.cluster, 2, producer.Config{TransactionalID: txID, Dialer: r.relay.Dialer()})
			test(t, r)
		})
	}
}

func offsets(list ...producer.Offset) producer.GroupOffsets {
	return producer.GroupOffsets{GroupID: group, Generation: -1, Offsets: list}
}

// write sends value to both partitions and commits an offset.
func (r txRig) write(tx *producer.Tx, value string) error {
	return errors.Join(tx.SendAsync(r.ctx, message(keyFor(0, 2), value), nil), tx.Send(r.ctx, message(keyFor(1, 2), value)),
		tx.CommitOffsets(r.ctx, offsets(producer.Offset{Topic: topic, Offset: 1})))
}

func (r txRig) transact(value string) error {
	return r.Transact(r.ctx, func(tx *producer.Tx) error { return r.write(tx, value) })
}

func (r txRig) expect(want ...string) {
	r.t.Helper()
	for partition := range 2 {
		if got, _ := logOf(r.t, r.cluster, partition, 2); !slices.Equal(got, want) {
			r.t.Errorf("partition %d (-want +got):\n%s", partition, cmp.Diff(want, got))
		}
	}
}

func TestPanicAbortsTheTransactionAndGoesOn(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		func() {
			defer func() {
				if got := recover(); got != "boom" {
					t.Errorf("recovered %v", got)
				}
			}()
			_ = r.Transact(r.ctx, func(tx *producer.Tx) error {
				must(t, r.write(tx, "lost"))
				panic("boom")
			})
		}()
		must(t, r.transact("a"))
		r.expect("a")
	})
}

func TestAnyFailureAbortsTheTransactionThoughItIsIgnored(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		commit := func(g producer.GroupOffsets) func(*producer.Tx) error {
			return func(tx *producer.Tx) error { return tx.CommitOffsets(r.ctx, g) }
		}
		at := producer.Offset{Topic: topic}
		for want, misstep := range map[string]func(*producer.Tx) error{
			"MaxBatchBytes": func(tx *producer.Tx) error { return tx.Send(r.ctx, message("k", strings.Repeat("v", 2<<20))) },
			"Topic Authorization Failed": func(tx *producer.Tx) error {
				r.relay.Once(kmsg.Produce, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
					resp := forward().(*kmsg.ProduceResponse)
					resp.Topics[0].Partitions[0].ErrorCode = int16(kafka.TopicAuthorizationFailed)
					return resp
				})
				return tx.SendAsync(r.ctx, message("k", "refused"), nil)
			},
			"context canceled": func(tx *producer.Tx) error {
				ctx, cancel := context.WithCancel(r.ctx)
				defer cancel()
				gaveUp := make(chan struct{})
				defer close(gaveUp)
				r.relay.Once(kmsg.Produce, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
					cancel()
					<-gaveUp
					return forward()
				})
				return tx.Send(ctx, message("k", "in flight"))
			},
			"GroupID is empty": commit(producer.GroupOffsets{}),
			"named twice":      commit(offsets(at, at)),
			"offset -1":        commit(offsets(producer.Offset{Topic: topic, Offset: -1})),
			"topic name":       commit(offsets(producer.Offset{})),
			"longer than":      commit(offsets(producer.Offset{Topic: topic, Metadata: strings.Repeat("m", 1<<15)})),
			"limit is 65536":   commit(offsets(make([]producer.Offset, 1<<16+1)...)),
		} {
			err := r.Transact(r.ctx, func(tx *producer.Tx) error {
				must(t, errors.Join(r.write(tx, "lost"), r.Flush(r.ctx)))
				if err := misstep(tx); errors.Is(err, producer.ErrOutcomeUnknown) {
					t.Errorf("within the transaction: %v", err)
				}
				return nil
			})
			if err == nil || errors.Is(err, producer.ErrOutcomeUnknown) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a sure failure that mentions %q", err, want)
			}
		}
		must(t, errors.Join(r.transact("a"), r.Close()))
		r.expect("a")
	})
}

func TestNothingIsSentOutsideATransaction(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		var old *producer.Tx
		must(t, r.Transact(r.ctx, func(tx *producer.Tx) error { old = tx; return nil }))
		must(t, r.Transact(r.ctx, func(tx *producer.Tx) error {
			for name, err := range map[string]error{
				"Producer.Send":    r.Send(r.ctx, message("k", "stray")),
				"an old Send":      old.Send(r.ctx, message("k", "stray")),
				"an old SendAsync": old.SendAsync(r.ctx, message("k", "stray"), nil),
				"old offsets":      old.CommitOffsets(r.ctx, offsets(producer.Offset{Topic: topic})),
			} {
				if err == nil {
					t.Errorf("%s was accepted", name)
				}
			}
			return r.write(tx, "a")
		}))
		r.expect("a")
	})
}

func TestTransactionsNeedAnID(t *testing.T) {
	err := newMock(t, 1).producer(producer.Config{}).Transact(t.Context(), nil)
	_, invalid := producer.New(producer.Config{Brokers: []string{"mock:1"}, TransactionTimeout: time.Second})
	for _, err := range []error{err, invalid} {
		if err == nil || !strings.Contains(err.Error(), "TransactionalID") {
			t.Errorf("got %v", err)
		}
	}
}

func TestEndOfTheContextOrCloseAbortsWhileTheFunctionStillRuns(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		notStored(t, r.Transact(ctx, func(tx *producer.Tx) error {
			must(t, r.write(tx, "cancelled"))
			cancel()
			must(t, r.transact("a")) // gets its turn only after the abort
			return nil
		}), context.Canceled)
		notStored(t, r.Transact(r.ctx, func(tx *producer.Tx) error {
			must(t, r.write(tx, "closed"))
			return r.Close()
		}), producer.ErrClosed)
		notStored(t, r.transact("late"), producer.ErrClosed)
		r.expect("a")
	})
}

func TestCommitIsUnknownOnlyIfItMayHaveHappened(t *testing.T) {
	const lost = errHangUp
	onBothProtocols(t, func(t *testing.T, r txRig) {
		for _, tc := range []struct {
			answers []kafka.Error
			unknown bool
		}{
			{[]kafka.Error{kafka.ConcurrentTransactions, kafka.TransactionalIDAuthorizationFailed}, false},
			{[]kafka.Error{lost, kafka.InvalidTransactionState}, false},
			{[]kafka.Error{kafka.NotCoordinatorForGroup, kafka.TransactionalIDAuthorizationFailed}, true},
			{[]kafka.Error{lost, kafka.InvalidProducerIDMapping}, true},
			{[]kafka.Error{kafka.Unknown}, true},
		} {
			for _, code := range tc.answers {
				r.relay.Once(kmsg.EndTxn, func(kmsg.Request, func() kmsg.Response) kmsg.Response {
					if code == lost {
						return nil
					}
					return &kmsg.EndTxnResponse{ErrorCode: int16(code)}
				})
			}
			if err := r.transact("lost"); !errors.Is(err, tc.answers[len(tc.answers)-1]) || errors.Is(err, producer.ErrOutcomeUnknown) != tc.unknown {
				t.Errorf("answers %d gave %v", tc.answers, err)
			}
		}
		must(t, r.transact("a"))
		r.expect("a")
	})
}

func TestCommitThatWentAstrayCannotEndTheNextTransaction(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		astray := make(chan kmsg.EndTxnRequest, 1)
		r.relay.Once(kmsg.EndTxn, func(req kmsg.Request, _ func() kmsg.Response) kmsg.Response {
			astray <- *req.(*kmsg.EndTxnRequest)
			return nil
		})
		must(t, r.transact("a"))
		// It arrives just ahead of the next transaction's abort.
		arrived := r.relay.Once(kmsg.EndTxn, func(req kmsg.Request, forward func() kmsg.Response) kmsg.Response {
			end := req.(*kmsg.EndTxnRequest)
			abort := *end
			*end = <-astray
			forward()
			*end = abort
			return forward()
		})
		notStored(t, r.Transact(r.ctx, func(tx *producer.Tx) error {
			return errors.Join(r.write(tx, "aborted"), errors.ErrUnsupported)
		}), errors.ErrUnsupported)
		receive(t, arrived)
		r.expect("a")
	})
}

func TestTransactionOutlastsItsCoordinators(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		must(t, r.Transact(r.ctx, func(tx *producer.Tx) error {
			must(t, r.write(tx, "a"))
			node, err := r.cluster.Coordinator(r.ctx, group)
			must(t, err)
			r.cluster.Kill(node)
			must(t, errors.Join(r.write(tx, "b"), r.cluster.Restart(node), r.cluster.Settle(r.ctx)))

			node, err = r.cluster.TransactionCoordinator(r.ctx, txID)
			r.cluster.Kill(node)
			return err
		}))
		must(t, errors.Join(r.transact("c"), r.cluster.Restart()))
		r.expect("a", "b", "c")
	})
}

func TestConcurrentTransactionsAreWholeAndHonestThroughLostMessages(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, r txRig) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		var mu sync.Mutex
		random, faults := rand.New(rand.NewPCG(seed, 0)), 0
		var interrupt context.CancelFunc = func() {}
		for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
			r.relay.Always(key, func(req kmsg.Request, forward func() kmsg.Response) kmsg.Response {
				mu.Lock()
				roll := random.IntN(20)
				if roll < 3 {
					faults++
				}
				if roll == 2 {
					interrupt()
				}
				mu.Unlock()
				switch roll {
				case 0:
					return nil
				case 1:
					return wiretest.LoseAnswer(req, forward)
				}
				return forward()
			})
		}
		results := map[string]error{}
		var workers sync.WaitGroup
		for worker := range 3 {
			workers.Go(func() {
				for i := range 25 {
					value := fmt.Sprint(worker, "/", i)
					ctx, cancel := context.WithCancel(r.ctx)
					err := r.Transact(ctx, func(tx *producer.Tx) error {
						mu.Lock()
						interrupt = cancel
						mu.Unlock()
						return r.write(tx, value)
					})
					cancel()
					mu.Lock()
					results[value] = err
					mu.Unlock()
				}
			})
		}
		workers.Wait()
		must(t, r.Close())

		log, _ := logOf(t, r.cluster, 0, 2)
		if other, _ := logOf(t, r.cluster, 1, 2); !slices.Equal(log, other) {
			t.Errorf("the partitions differ:\n%s", cmp.Diff(log, other))
		}
		copies := map[string]int{}
		for _, value := range log {
			copies[value]++
		}
		for value, err := range results {
			honest := copies[value] <= 1 && (errors.Is(err, producer.ErrOutcomeUnknown) || (copies[value] == 1) == (err == nil))
			if !honest || err != nil && !errors.Is(err, context.Canceled) {
				t.Errorf("%s is committed %d times, and Transact gave %v", value, copies[value], err)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if faults == 0 || len(log) == 0 {
			t.Errorf("%d faults and %d commits", faults, len(log))
		}
	})
}
