package scenario_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/producer"
)

// That no timer is involved is shown on a simulated clock, in package producer.
func TestEachOfAHundredSendsInARowLeavesByItself(t *testing.T) {
	eachSendRig(t, 1, func(r *sendRig) {
		var requests atomic.Int64
		r.relay.Always(kmsg.Produce, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
			resp := forward()
			if answer, ok := resp.(*kmsg.ProduceResponse); ok && answer.Topics[0].Partitions[0].ErrorCode == 0 {
				requests.Add(1)
			}
			return resp
		})
		p := r.relayed(producer.Config{})
		var want []string
		for i := range 100 {
			want = append(want, fmt.Sprint(i))
			r.must(p.Send(r.ctx, r.to(0, want[i])))
			if requests.Load() != int64(i+1) {
				r.t.Fatalf("%d sends took %d requests", i+1, requests.Load())
			}
		}
		r.expect(strings.Join(want, " "))
	})
}

func TestSendWhoseReplyIsLostIsUnknownAndItsResendHasOneEffect(t *testing.T) {
	eachSendRig(t, 1, func(r *sendRig) {
		p := r.relayed(producer.Config{})
		r.must(p.Send(r.ctx, r.to(0, "first")))
		ctx, giveUp := context.WithCancel(r.ctx)
		defer giveUp()
		r.relay.Once(kmsg.Produce, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
			forward()
			r.relay.SetDown(true)
			giveUp()
			return nil
		})
		r.fails(p.Send(ctx, r.to(0, "order-7")), context.Canceled, true)
		r.expect("first order-7")

		// The producer's own retry adds nothing. The caller's adds a copy, which a store knows by its id.
		r.relay.SetDown(false)
		r.must(p.Send(r.ctx, r.to(0, "order-7")))
		if got := r.effects(r.expect("first order-7 order-7")[0]); !slices.Equal(got, []string{"first", "order-7"}) {
			r.t.Errorf("the effects are %q", got)
		}
	})
}

// effects gives the records to a store, and returns the values that it lets through.
func (r *sendRig) effects(log []*kgo.Record) (values []string) {
	db, err := sql.Open("sqlite", filepath.Join(r.t.TempDir(), "orders.db"))
	r.must(err)
	defer func() { r.must(db.Close()) }()
	store, err := sqldedup.SQLite(r.ctx, db, sqldedup.Config{Name: "billing"})
	r.must(err)
	for _, record := range log {
		request := dedup.Request{Scope: record.Topic, ID: string(record.Headers[0].Value), Key: record.Key, Payload: record.Value}
		_, err := store.Do(r.ctx, request, func(context.Context, *sqldedup.Tx) ([]byte, error) {
			values = append(values, string(record.Value))
			return nil, nil
		})
		r.must(err)
	}
	return values
}

func TestSendsAfterAnOutageAreStoredOnceInOrderByTheSameProducer(t *testing.T) {
	eachSendRig(t, 1, func(r *sendRig) {
		p := r.relayed(producer.Config{})
		var want []string
		sendFive := func(prefix string) {
			for i := range 5 {
				want = append(want, fmt.Sprint(prefix, i))
				r.must(p.Send(r.ctx, r.to(0, want[len(want)-1])))
			}
		}
		sendFive("before-")
		r.relay.SetDown(true)
		for i := range 3 {
			ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
			value := fmt.Sprint("during-", i)
			err := p.Send(ctx, r.to(0, value))
			if cancel(); !errors.Is(err, context.DeadlineExceeded) {
				r.t.Fatalf("a send in the outage gave %v", err)
			}
			// One may have left before the producer knew that its connection was dead.
			if errors.Is(err, producer.ErrOutcomeUnknown) {
				want = append(want, value)
			}
		}
		r.relay.SetDown(false)
		sendFive("after-")
		log := r.expect(strings.Join(want, " "))[0]
		if first, last := log[0], log[len(log)-1]; first.ProducerID != last.ProducerID {
			r.t.Errorf("producer %d took over from %d", last.ProducerID, first.ProducerID)
		}
	})
}

func TestSequenceErrorOnOnePartitionMakesNoCopyOnAnother(t *testing.T) {
	eachSendRig(t, 3, func(r *sendRig) {
		p := r.relayed(producer.Config{})
		for partition := range 3 {
			r.must(p.Send(r.ctx, r.to(partition, "warm")))
		}
		r.relay.Once(kmsg.Produce, r.swallow)
		r.must(p.Send(r.ctx, r.to(0, "vanished")))

		// Until the end, partition 1 stores what comes and says that it timed out.
		var refused, answering atomic.Bool
		unanswered := make(chan struct{})
		markUnanswered := sync.OnceFunc(func() { close(unanswered) })
		r.relay.Always(kmsg.Produce, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
			resp, ok := forward().(*kmsg.ProduceResponse)
			if !ok {
				return nil
			}
			for i, answer := range resp.Topics[0].Partitions {
				if kafka.Error(answer.ErrorCode) == kafka.OutOfOrderSequenceNumber {
					refused.Store(true)
				} else if answer.Partition == 1 && answer.ErrorCode == 0 && !answering.Load() {
					resp.Topics[0].Partitions[i].ErrorCode = int16(kafka.RequestTimedOut)
					markUnanswered()
				}
			}
			return resp
		})
		r.must(p.SendAsync(r.ctx, r.to(1, "unanswered"), nil))
		wait.Receive(r.t, unanswered)
		r.must(p.Send(r.ctx, r.to(0, "confused")))
		if !refused.Load() {
			r.t.Fatal("the broker gave no sequence error")
		}
		answering.Store(true)
		r.must(errors.Join(p.Send(r.ctx, r.to(2, "idle")), p.Flush(r.ctx)))
		r.expect("warm confused", "warm unanswered", "warm idle")
	})
}

func TestEachCodecIsReadBackByAnotherClient(t *testing.T) {
	codecs := []kafka.Compression{kafka.Gzip, kafka.Snappy, kafka.Lz4, kafka.Zstd}
	eachSendRig(t, len(codecs), func(r *sendRig) {
		// The last is longer than a block of snappy or lz4.
		values := []string{strings.Repeat("a", 500), strings.Repeat("order,", 100), strings.Repeat("0123456789", 90_000)}
		for partition, codec := range codecs {
			p := r.direct(producer.Config{Compression: codec})
			for _, value := range values {
				r.must(p.SendAsync(r.ctx, kafka.Message{Topic: r.topic, Partition: partition, Value: []byte(value)}, nil))
			}
			r.must(p.Close())
		}
		for partition, log := range r.expect(slices.Repeat([]string{strings.Join(values, " ")}, len(codecs))...) {
			for _, record := range log {
				if got := kafka.Compression(record.Attrs.CompressionType()); got != codecs[partition] {
					r.t.Errorf("offset %d came as %v, want %v", record.Offset, got, codecs[partition])
				}
			}
		}
	})
}

func TestSendToADeletedTopicFailsAndWorksOnceItIsMadeAgain(t *testing.T) {
	eachSendRig(t, 3, func(r *sendRig) {
		p := r.direct(producer.Config{})
		sendAll := func(value string) {
			for partition := range r.partitions {
				r.must(p.Send(r.ctx, r.to(partition, value)))
			}
		}
		sendAll("first")
		r.DeleteTopic(r.t, r.topic)
		r.CreateTopic(r.t, r.topic, r.partitions)
		sendAll("second")
		r.expect("second", "second", "second")

		r.DeleteTopic(r.t, r.topic)
		if err := p.Send(r.ctx, r.to(0, "orphan")); !errors.Is(err, kafka.UnknownTopicOrPartition) {
			r.t.Fatalf("got %v", err)
		}
		r.partitions = 2
		r.CreateTopic(r.t, r.topic, r.partitions)
		sendAll("third")
		r.expect("third", "third")
	})
}
