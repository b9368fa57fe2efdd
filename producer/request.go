package producer

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

const acksAll = -1

var errNoAnswer = fmt.Errorf("%w: the answer leaves out the partition", wire.ErrMalformed)

// request is one Produce request. Its batches are in flight, so nothing else
// touches their records and it needs no lock.
type request struct {
	attempts []attempt // at most one for a partition; sorted by encode
	protocol protocol
	waiters  int         // calls of Send that it carries
	halfDone atomic.Bool // it is written or has its outcome, and not yet both
}

type attempt struct {
	batch  *batch
	offset int64
	err    error
}

func (a attempt) compare(topic string, index int32) int {
	part := a.batch.partition
	return cmp.Or(cmp.Compare(part.topic.name, topic), cmp.Compare(part.index, index))
}

// encoder reuses its memory from one request to the next.
type encoder struct {
	req    wire.Produce
	pieces [][]byte
}

func (e *encoder) encode(r *request, config *Config) kmsg.Request {
	slices.SortFunc(r.attempts, func(a, b attempt) int {
		return a.compare(b.batch.partition.topic.name, b.batch.partition.index)
	})
	e.req.ProduceRequest = kmsg.ProduceRequest{Acks: acksAll, TimeoutMillis: int32(config.RequestTimeout.Milliseconds())}
	for _, a := range r.attempts {
		b, part, first := a.batch, a.batch.partition, len(e.pieces)
		e.pieces = b.records.Seal(e.pieces, b.stamp, part.transactional, config.Compression)
		e.req.Batches = append(e.req.Batches, wire.Batch{Topic: part.topic.name, Partition: part.index, Pieces: e.pieces[first:]})
	}
	if config.TransactionalID != "" {
		e.req.TransactionID = &config.TransactionalID
	}
	return r.protocol.speak(&e.req)
}

// forget follows the write of each request, and lets go of its batches.
func (e *encoder) forget() {
	clear(e.pieces)
	clear(e.req.Batches)
	e.pieces, e.req.Batches = e.pieces[:0], e.req.Batches[:0]
}

// readAnswer gives each attempt its outcome.
func (r *request) readAnswer(resp kmsg.Response, err error) {
	for i := range r.attempts {
		r.attempts[i].err = cmp.Or(err, errNoAnswer)
	}
	if err != nil {
		return
	}
	for _, t := range resp.(*kmsg.ProduceResponse).Topics {
		for j := range t.Partitions {
			answer := &t.Partitions[j]
			i, found := slices.BinarySearchFunc(r.attempts, answer.Partition, func(a attempt, index int32) int {
				return a.compare(t.Topic, index)
			})
			if found {
				r.attempts[i].offset, r.attempts[i].err = max(answer.BaseOffset, noOffset), refusal(answer)
			}
		}
	}
}

func refusal(answer *kmsg.ProduceResponseTopicPartition) error {
	err := wire.Refusal(answer.ErrorCode, answer.ErrorMessage)
	if kafka.Error(answer.ErrorCode) == kafka.MessageSizeTooLarge {
		return fmt.Errorf("lower Config.MaxBatchBytes to the topic's max.message.bytes: %w", err)
	}
	return err
}
