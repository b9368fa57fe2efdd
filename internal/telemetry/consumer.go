package telemetry

import (
	"context"
	"log/slog"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// Consumer is the telemetry of a consumer.
type Consumer struct {
	tracing
	instruments                    *instruments
	group                          attribute.KeyValue
	consumed, retries, deadLetters metric.Int64Counter
	duration                       metric.Float64Histogram
	lag, failing, unhealthy        metric.Int64Observable
}

// NewConsumer returns nil if providers has none.
func NewConsumer(providers Providers, logger *slog.Logger, group string, topics []string) (*Consumer, error) {
	if providers.unused() {
		return nil, nil
	}
	in := newInstruments(providers.Meter, logger)
	c := &Consumer{
		tracing:     providers.tracing(),
		instruments: in,
		group:       semconv.MessagingConsumerGroupName(text(group)),
		consumed:    in.counter("messaging.client.consumed.messages", "{message}", "Messages that a consumer has taken on."),
		duration:    in.duration("messaging.process.duration", "Time that a call of the handler's function took."),
		retries:     in.counter("onceward.consumer.retries", "{message}", "Failures after which a message is tried again."),
		deadLetters: in.counter("onceward.consumer.dead_letters", "{message}", "Messages that were sent to the dead-letter topic."),
		lag:         in.gauge("onceward.consumer.lag", "{message}", "Offsets from the committed one to the end of an owned partition."),
		failing:     in.share("onceward.consumer.failing", "{message}", "Messages that wait for another attempt."),
		unhealthy:   in.share("onceward.consumer.unhealthy", "{consumer}", "Consumers that are stopped, outside their group or stuck."),
	}
	if err := in.err(); err != nil {
		return nil, err
	}
	// An alert on a counter's increase misses the first, unless it has seen a 0.
	for _, topic := range topics {
		c.retries.Add(context.Background(), 0, c.about(topic))
		c.deadLetters.Add(context.Background(), 0, c.about(topic))
	}
	return c, nil
}

func (c *Consumer) about(topic string, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more, c.group, topicName(topic))...)
}

// Consumed counts messages that are taken on.
func (c *Consumer) Consumed(topic string, messages int) {
	c.consumed.Add(context.Background(), int64(messages), c.about(topic, semconv.MessagingSystemNameKafka, semconv.MessagingOperationName("receive")))
}

// Retried counts a failure after which the message is tried again.
func (c *Consumer) Retried(topic string) { c.retries.Add(context.Background(), 1, c.about(topic)) }

// DeadLettered counts a message of topic that went to the dead-letter topic.
func (c *Consumer) DeadLettered(topic string) {
	c.deadLetters.Add(context.Background(), 1, c.about(topic))
}

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int
}

// Health is what a consumer knows of itself.
type Health struct {
	Unhealthy bool
	// Failing has each partition that it owns, with the messages that wait for another attempt.
	Failing map[Partition]int
}

// Watch reports health and lag until ctx ends. Each member reports the lag of its
// own partitions only, so that the group's is their sum.
func (c *Consumer) Watch(ctx context.Context, health func() Health, lag func(context.Context) (map[Partition]int64, error)) {
	lags := newSampler(ctx, c.instruments.logger, lag)
	defer lags.wait()
	c.instruments.watch(ctx, func(ctx context.Context, o metric.Observer) {
		now, unhealthy := health(), int64(0)
		if now.Unhealthy {
			unhealthy = 1
		}
		o.ObserveInt64(c.unhealthy, unhealthy, metric.WithAttributes(c.group))
		if len(now.Failing) == 0 {
			return
		}
		read, _ := lags.get(ctx)
		failing := map[string]int{}
		for p, messages := range now.Failing {
			failing[p.Topic] += messages
			if behind, known := read.value[p]; known {
				o.ObserveInt64(c.lag, behind, c.about(p.Topic, semconv.MessagingDestinationPartitionID(strconv.Itoa(p.Number))))
			}
		}
		for topic, messages := range failing {
			o.ObserveInt64(c.failing, int64(messages), c.about(topic))
		}
	})
}
