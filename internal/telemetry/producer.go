package telemetry

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/header"
)

// Producer is the telemetry of a producer.
type Producer struct {
	tracing
	instruments   *instruments
	sent, retries metric.Int64Counter
	duration      metric.Float64Histogram
	buffered      metric.Int64Observable
}

// NewProducer returns nil if providers has none.
func NewProducer(providers Providers, logger *slog.Logger) (*Producer, error) {
	if providers.unused() {
		return nil, nil
	}
	in := newInstruments(providers.Meter, logger)
	return &Producer{
		tracing:     providers.tracing(),
		instruments: in,
		sent:        in.counter("messaging.client.sent.messages", "{message}", "Messages that a producer was given to send."),
		duration:    in.duration("messaging.client.operation.duration", "Time from the call that sends a message to its result."),
		retries:     in.counter("onceward.producer.retries", "{batch}", "Batches that were sent again."),
		buffered:    in.share("onceward.producer.buffer.usage", "By", "Buffer space that messages without a result take."),
	}, in.err()
}

// Watch reports the buffer's use until ctx ends.
func (p *Producer) Watch(ctx context.Context, bufferedBytes func() int64) {
	p.instruments.watch(ctx, func(_ context.Context, o metric.Observer) { o.ObserveInt64(p.buffered, bufferedBytes()) })
}

// Retried counts a batch that is sent again.
func (p *Producer) Retried(topic string) {
	p.retries.Add(context.Background(), 1, metric.WithAttributes(topicName(topic)))
}

// Sending is a message that awaits its result.
type Sending struct {
	producer *Producer
	ctx      context.Context
	span     trace.Span // nil without a TracerProvider
	topic    string
	start    time.Time
}

// Begin starts the span of m, and returns the headers to send it with. The span's
// parent is that of ctx, or else the one in m's headers, as for a row of the outbox.
// One of our own copies, such as a dead letter, keeps its headers and so its trace.
func (p *Producer) Begin(ctx context.Context, m *kafka.Message) (Sending, []kafka.Header) {
	s := Sending{producer: p, ctx: ctx, topic: m.Topic, start: time.Now()}
	if p.tracer == nil {
		return s, m.Headers
	}
	_, _, isCopy := header.First(m)
	if isCopy || !trace.SpanContextFromContext(ctx).IsValid() {
		ctx, _ = p.extract(ctx, m.Headers)
	}
	id, _ := header.Last(m.Headers, header.ID)
	attributes := aboutMessage(append(sendAttributes(), topicName(m.Topic)), m, string(id))
	s.ctx, s.span = p.tracer.Start(ctx, "send "+text(m.Topic), trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attributes...))
	if isCopy {
		return s, m.Headers
	}
	return s, inject(s.ctx, p.propagator, m.Headers)
}

func sendAttributes() []attribute.KeyValue {
	return append(make([]attribute.KeyValue, 0, 6),
		semconv.MessagingSystemNameKafka, semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend)
}

// Placed notes where the message went. Its offset is -1 if that is not known.
func (s Sending) Placed(partition int, offset int64) {
	if s.span == nil {
		return
	}
	s.span.SetAttributes(semconv.MessagingDestinationPartitionID(strconv.Itoa(partition)))
	if offset >= 0 {
		s.span.SetAttributes(semconv.KafkaOffsetKey.Int64(offset))
	}
}

// Result is what came of a message.
type Result struct {
	Err error
	// InDoubt means that it may be stored despite Err.
	InDoubt bool
	// TopicExists lets metrics name the topic. Other names could be any number.
	TopicExists bool
}

// End ends the span and counts the message.
func (s Sending) End(result Result) {
	attributes, kind := sendAttributes(), errorType(result.Err)
	if result.InDoubt {
		kind = semconv.ErrorTypeKey.String("outcome_unknown")
	}
	if result.Err != nil {
		attributes = append(attributes, kind)
	}
	if result.TopicExists {
		attributes = append(attributes, topicName(s.topic))
	}
	with := metric.WithAttributeSet(attribute.NewSet(attributes...))
	s.producer.sent.Add(s.ctx, 1, with)
	s.producer.duration.Record(s.ctx, time.Since(s.start).Seconds(), with)
	if s.span != nil {
		endSpan(s.span, result.Err, kind)
	}
}
