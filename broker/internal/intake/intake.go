// Package intake decides whether a producer's batch may enter a topic's log,
// and brings it into the form that the topic asks for.
package intake

import (
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/record"
)

const (
	// firstWithZstd is the version of Produce that brought that codec (KIP-110).
	firstWithZstd = 7
	// kafkaMinSegment is Kafka's least segment.bytes. A smaller segment takes a batch of any size.
	kafkaMinSegment = 1 << 20
)

// Request checks the batches of one Produce request.
type Request struct {
	Lanes   *Lanes
	Version int16

	unpacked int
}

// Screen finds the faults for which Kafka refuses all of a request's batches.
func Screen(req *kmsg.ProduceRequest) error {
	for i := range req.Topics {
		for _, part := range req.Topics[i].Partitions {
			switch b, _, err := record.Split(part.Records); {
			case errors.Is(err, record.ErrCorrupt):
				return fmt.Errorf("%w: %w", err, kafka.InvalidMessage)
			case err == nil && b.Transactional() && req.TransactionID == nil:
				return fmt.Errorf("a transactional batch needs a transactional id: %w", kafka.TransactionalIDAuthorizationFailed)
			}
		}
	}
	return nil
}

// Take returns the batch to store, which may be b itself, changed in place.
// It lets through only what every consumer can read. Its error wraps a kafka.Error.
func (r *Request) Take(b record.Batch, topic *controller.Settings, now time.Time) (record.Batch, error) {
	if b.BaseOffset() != 0 {
		return nil, fmt.Errorf("a producer's batch must begin at offset 0, not %d: %w", b.BaseOffset(), kafka.InvalidRecord)
	}
	if err := checkSize(b, topic); err != nil {
		return nil, err
	}
	if b.Count() <= 0 || b.Span() <= 0 {
		return nil, fmt.Errorf("a batch of %d records over %d offsets: %w", b.Count(), b.Span(), kafka.InvalidRecord)
	}
	if err := b.Verify(); err != nil {
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidMessage)
	}
	if err := checkHeader(b); err != nil {
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidRecord)
	}
	if b.HasAppendTime() && !topic.LogAppendTime {
		b.ClearAppendTime() // first, so that it is the records' own times that are checked
	}
	plain, held, err := r.unpack(b)
	defer held.leave()
	if err != nil {
		return nil, err
	}
	survey, err := b.CheckRecords(plain)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidRecord)
	}
	if survey.Keyless && topic.Compact {
		return nil, fmt.Errorf("a compacted topic takes no record without a key: %w", kafka.InvalidRecord)
	}
	if err := settleTime(b, survey, topic, now.UnixMilli()); err != nil || topic.Codec == nil || *topic.Codec == b.Codec() {
		return b, err
	}
	if b, err = b.Repack(plain, *topic.Codec); err != nil {
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidRecord)
	}
	return b, checkSize(b, topic)
}

// Split returns the one batch that records must be.
func (r *Request) Split(records []byte) (record.Batch, error) {
	b, rest, err := record.Split(records)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidRecord)
	case b.Codec() == kafka.Zstd && r.Version < firstWithZstd:
		return nil, fmt.Errorf("zstd needs version %d of Produce, not %d: %w", firstWithZstd, r.Version, kafka.UnsupportedCompressionType)
	case len(rest) > 0:
		return nil, fmt.Errorf("a request may hold only one batch for a partition: %w", kafka.InvalidRecord)
	}
	return b, nil
}

func checkSize(b record.Batch, topic *controller.Settings) error {
	if len(b) > topic.MaxBatch() {
		return fmt.Errorf("batch of %d bytes exceeds the limit of %d: %w", len(b), topic.MaxBatch(), kafka.MessageSizeTooLarge)
	}
	if size := topic.SegmentBytes; size != nil && *size >= kafkaMinSegment && int64(len(b)) > *size {
		return fmt.Errorf("batch of %d bytes exceeds segment.bytes, %d: %w", len(b), *size, kafka.RecordListTooLarge)
	}
	return nil
}

func checkHeader(b record.Batch) error {
	switch stamp := b.Stamp(); {
	case b.Control():
		return errors.New("only the broker writes control records")
	case b.Transactional() && stamp.ProducerID < 0:
		return errors.New("a transactional batch needs a producer id")
	case stamp.ProducerID >= 0 && (stamp.Sequence < 0 || stamp.Epoch < 0):
		return errors.New("a batch with a producer id needs an epoch and a sequence")
	}
	return nil
}

func settleTime(b record.Batch, survey record.Survey, topic *controller.Settings, now int64) error {
	switch earliest, latest := topic.TimeBounds(now); {
	case topic.LogAppendTime && b.HasAppendTime():
		return fmt.Errorf("only the broker sets LogAppendTime: %w", kafka.InvalidTimestamp)
	case topic.LogAppendTime:
		b.SetAppendTime(now)
	case survey.Earliest < earliest:
		return fmt.Errorf("timestamp %d is before %d, which message.timestamp.before.max.ms allows: %w", survey.Earliest, earliest, kafka.InvalidTimestamp)
	case b.MaxTimestamp() > latest:
		return fmt.Errorf("timestamp %d is after %d, which message.timestamp.after.max.ms allows: %w", b.MaxTimestamp(), latest, kafka.InvalidTimestamp)
	}
	return nil
}
