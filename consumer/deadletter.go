package consumer

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
)

const (
	// maxReason is how many bytes of an error's text a dead letter carries.
	maxReason = 2048
	// A dead letter may be as large as its topic allows, but several together stay
	// within sharedLetterBytes, so that no batch of small ones is refused for its size.
	maxLetterBytes    = 64 << 20
	sharedLetterBytes = 512 << 10
	// framingBytes is more than a record or a header takes besides its contents.
	framingBytes = 32
)

// deadLetters sends messages to Config.DeadLetterTopic.
type deadLetters struct {
	topic, group string
	producer     *producer.Producer
	inFlight     *semaphore.Weighted
}

// newDeadLetters returns nil if config names no topic.
func newDeadLetters(config Config) (*deadLetters, error) {
	if config.DeadLetterTopic == "" {
		return nil, nil
	}
	p, err := producer.New(producer.Config{
		Brokers: config.Brokers, Dialer: config.Dialer, Logger: config.Logger, MaxBatchBytes: maxLetterBytes,
		TracerProvider: config.TracerProvider, Propagator: config.Propagator, MeterProvider: config.MeterProvider,
		CloseTimeout: 1, // nobody waits for what is queued by then, and its message is uncommitted
	})
	if err != nil {
		return nil, err
	}
	return &deadLetters{config.DeadLetterTopic, config.GroupID, p, semaphore.NewWeighted(sharedLetterBytes)}, nil
}

func (d *deadLetters) letter(m *Message, cause error) kafka.Message {
	reason := cause.Error()
	letter := header.Copy(&m.Message, m.id, d.topic,
		kafka.Header{Key: header.DeadTopic, Value: []byte(m.Topic)},
		kafka.Header{Key: header.DeadPartition, Value: strconv.AppendInt(nil, int64(m.Partition), 10)},
		kafka.Header{Key: header.DeadOffset, Value: strconv.AppendInt(nil, m.Offset, 10)},
		kafka.Header{Key: header.DeadGroup, Value: []byte(d.group)},
		kafka.Header{Key: header.DeadReason, Value: []byte(strings.ToValidUTF8(reason[:min(len(reason), maxReason)], ""))},
		kafka.Header{Key: header.DeadTime, Value: strconv.AppendInt(nil, max(m.Time.UnixMilli(), -1), 10)},
		header.DeadPlaceOf(&m.Message, header.Place{
			Topic: m.Topic, TopicID: m.topicID, Partition: int32(m.Partition), Epoch: m.epoch, Offset: m.Offset,
		}),
	)
	letter.Time = time.Now() // retention goes by it, and would remove an old message's letter at once
	return letter
}

// send returns nil once the topic has stored m.
func (d *deadLetters) send(ctx context.Context, m *Message, cause error) error {
	letter := Message{Message: d.letter(m, cause)}
	weight := int64(min(letter.size()+framingBytes*(1+len(letter.Headers)), sharedLetterBytes))
	err := d.inFlight.Acquire(ctx, weight)
	if err == nil {
		defer d.inFlight.Release(weight)
		err = d.producer.Send(ctx, letter.Message)
	}
	if err != nil {
		return fmt.Errorf("send it to Config.DeadLetterTopic: %w", err)
	}
	return nil
}

func (d *deadLetters) close() {
	if d != nil {
		_ = d.producer.Close() // every send has had its own result
	}
}
