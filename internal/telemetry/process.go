package telemetry

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// maxLinks is how many messages of a batch its span links to. An SDK keeps no more by default.
const maxLinks = 128

// Operation names a kind of call of the user's code.
type Operation string

// An EffectHandler has a Call and a Record, and every other handler a Process.
const (
	Process Operation = "process"
	Call    Operation = "call"
	Record  Operation = "record"

	withhold Operation = "dedup"
)

// Delivery is a message as it is given to the user's code.
type Delivery struct {
	Message *kafka.Message
	ID      string
	Attempt int
}

type consumerKey struct{}

// Attach returns the context for a handler, from which that gets c with From.
func (c *Consumer) Attach(ctx context.Context) context.Context {
	if c.tracer != nil {
		ctx = WithoutSpan(ctx)
	}
	return context.WithValue(ctx, consumerKey{}, c)
}

// From returns the Consumer that was attached to ctx, or nil.
func From(ctx context.Context) *Consumer {
	c, _ := ctx.Value(consumerKey{}).(*Consumer)
	return c
}

// Handle calls f in a span that is a child of the one that sent d, and times it.
// If c is nil it only calls f.
func (c *Consumer) Handle(ctx context.Context, op Operation, d Delivery, f func(context.Context) error) error {
	if c == nil {
		return f(ctx)
	}
	common := append(c.processAttributes(op), topicName(d.Message.Topic))
	if c.tracer == nil {
		return c.timed(ctx, nil, common, f)
	}
	ctx, span := c.start(ctx, op, d, common)
	return c.timed(ctx, span, common, f)
}

// Withheld notes in d's trace what a store has committed for it in place of applying it.
// It does nothing if c is nil.
func (c *Consumer) Withheld(ctx context.Context, d Delivery, store string, outcome Outcome) {
	if c == nil || c.tracer == nil {
		return
	}
	_, span := c.start(ctx, withhold, d, append(c.processAttributes(withhold), topicName(d.Message.Topic), storeKey.String(text(store)), outcome.attribute()))
	var err error
	if outcome == Conflict {
		err = errConflict
	}
	endSpan(span, err, semconv.ErrorTypeKey.String(outcomeNames[outcome]))
}

var errConflict = errors.New("the id was used before, with other content")

// start begins a span that is a child of the one that sent d.
func (c *Consumer) start(ctx context.Context, op Operation, d Delivery, common []attribute.KeyValue) (context.Context, trace.Span) {
	var links []trace.Link
	if remote, sender := c.extract(ctx, d.Message.Headers); sender.IsValid() {
		if links = append(links, trace.Link{SpanContext: sender}); trace.SpanContextFromContext(ctx).IsValid() {
			links = append(links, trace.LinkFromContext(ctx))
		}
		ctx = remote
	}
	return c.tracer.Start(ctx, string(op)+" "+text(d.Message.Topic), trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithLinks(links...), trace.WithAttributes(slices.Concat(common, d.attributes())...))
}

// HandleBatch is Handle for a call with several messages. A span has one parent,
// so theirs begins a trace and links to those that sent them.
func (c *Consumer) HandleBatch(ctx context.Context, batch []Delivery, f func(context.Context) error) error {
	if len(batch) == 1 {
		return c.Handle(ctx, Process, batch[0], f)
	}
	name, common, topic := string(Process), c.processAttributes(Process), batch[0].Message.Topic
	if !slices.ContainsFunc(batch, func(d Delivery) bool { return d.Message.Topic != topic }) {
		name, common = name+" "+text(topic), append(common, topicName(topic))
	}
	if c.tracer == nil {
		return c.timed(ctx, nil, common, f)
	}
	var links []trace.Link
	for i := 0; i < len(batch) && len(links) < maxLinks; i++ {
		if _, sender := c.extract(ctx, batch[i].Message.Headers); sender.IsValid() {
			links = append(links, trace.Link{SpanContext: sender, Attributes: batch[i].attributes()})
		}
	}
	ctx, span := c.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...),
		trace.WithAttributes(common...), trace.WithAttributes(semconv.MessagingBatchMessageCount(len(batch))))
	return c.timed(ctx, span, common, f)
}

func (c *Consumer) processAttributes(op Operation) []attribute.KeyValue {
	return append(make([]attribute.KeyValue, 0, 6),
		semconv.MessagingSystemNameKafka, semconv.MessagingOperationName(string(op)), semconv.MessagingOperationTypeProcess, c.group)
}

func (d Delivery) attributes() []attribute.KeyValue {
	attributes := append(make([]attribute.KeyValue, 0, 5), semconv.MessagingDestinationPartitionID(strconv.Itoa(d.Message.Partition)),
		semconv.KafkaOffsetKey.Int64(d.Message.Offset), attemptKey.Int(d.Attempt))
	return aboutMessage(attributes, d.Message, d.ID)
}

// timed calls f, and then records its time and ends span, unless that is nil. A panic passes through.
func (c *Consumer) timed(ctx context.Context, span trace.Span, attributes []attribute.KeyValue, f func(context.Context) error) error {
	start, err := time.Now(), errPanicked
	defer func() {
		kind := errorType(err)
		if err != nil {
			attributes = append(attributes, kind)
		}
		c.duration.Record(ctx, time.Since(start).Seconds(), metric.WithAttributes(attributes...))
		if span != nil {
			endSpan(span, err, kind)
		}
	}()
	err = f(ctx)
	return err
}
