// Package intake decides whether a producer's batch may enter a topic's log,
// and brings it into the form that the topic asks for.
package intake

import (
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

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
	Gate    *Gate
	Version int16

	unpacked int
}

// Take returns the batch to store, which may be records itself, changed in
// place. It lets through only what every consumer can read. Its error wraps a kafka.Error.
func (r *Request) Take(records []byte, topic *controller.Settings, now time.Time) (record.Batch, error) {
	b, err := r.split(records)
	if err == nil {
		err = checkSize(b, topic)
	}
	if err != nil {
		return nil, err
	}
	if err := b.Verify(); err != nil {
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidMessage)
	}
	if err := checkHeader(b); err != nil {
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidRecord)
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

func (r *Request) split(records []byte) (record.Batch, error) {
	b, rest, err := record.Split(records)
	switch {
	case errors.Is(err, record.ErrCorrupt):
		return nil, fmt.Errorf("%w: %w", err, kafka.InvalidMessage)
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
