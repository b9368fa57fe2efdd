package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/cluster"
)

// Config describes a Consumer. Brokers, GroupID and Topics are required, and
// the zero value of every other field is the safe choice.
type Config struct {
	// Brokers are host:port addresses from which the cluster is discovered.
	Brokers []string
	// GroupID names the group, whose members share the partitions and their offsets.
	GroupID string
	// Topics need not exist yet, and may gain partitions.
	Topics []string
	// Dialer gives the client id, dial function, TLS and SASL. Default: plain TCP.
	Dialer *kafka.Dialer

	// Start is where a partition is read from if the group has no offset for it.
	// Default: StartEarliest.
	Start Start
	// SkipGap is asked about each gap, from several goroutines. If it returns true,
	// reading goes on at the gap's Resume. Default: every gap stops the consumer.
	SkipGap func(*GapError) bool

	// MessageID finds what a store recognises a message by. It is called once
	// for each message fetched, from several goroutines. An error, a panic or an
	// empty id leaves the message without one: see Message.IDError. It sees a
	// repartitioned message, and a dead letter that was sent back, with the topic,
	// partition and offset that it first had.
	// Default: the idempotency-key header.
	MessageID func(*Message) (string, error)

	// Ordering is which messages Run keeps in order. Default: OrderByKey.
	Ordering Ordering
	// Workers is the most calls of a handler at once, up to 10,000. Default: what
	// the handler's Pace asks for, up to 256, and 64 if it does not say.
	Workers int
	// MaxAttempts is after how many failures Run gives a message up, as if its
	// error were Permanent. Default 0: never.
	MaxAttempts int
	// ParkAfter is how long a message may keep failing before Run offers it to
	// the handler's Park, to be retried from there. Default 1 minute.
	ParkAfter time.Duration

	// MaxProcessingTime is after how long a call of the handler has its context
	// cancelled, with the cause ErrTooSlow. Default 5 minutes, at least 1 ms.
	MaxProcessingTime time.Duration
	// DeadLetterTopic takes the messages that are given up and that the handler
	// cannot park. It must exist, and not be one of Topics. Default: none, and
	// such a message ends Run.
	DeadLetterTopic string

	// Window is how many messages of a partition may be taken on, counting from its
	// oldest unfinished one. Beyond that the partition waits for that message.
	// Default 8,192, at most 1,048,576.
	Window int
	// WindowBytes limits the keys, values and headers of those messages. The
	// last may overshoot it. Default 16 MiB.
	WindowBytes int

	// FetchBytes is the most of a partition that one request asks for; with many
	// partitions it is less. Up to 2.5 times as much waits behind the window, and a
	// larger batch still comes whole.
	// Default 1 MiB, at most 32 MiB.
	FetchBytes int

	// Strategies are the ways to divide partitions that this member offers, best
	// first. The group uses one that all its members offer.
	// Default: CooperativeSticky, then RangeStrategy.
	Strategies []Strategy
	// InstanceID makes this a static member: if it is back within SessionTimeout
	// of Close or a crash, it gets its partitions again with no rebalance. Each
	// process needs its own, of up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'.
	// Default: none.
	InstanceID string
	// SessionTimeout is how long the group waits for a silent member before it
	// moves its partitions. Slow handlers do not count as silence. Default 30 s,
	// from 10 ms to 1 hour; Apache Kafka allows 6 s to 30 minutes by default.
	SessionTimeout time.Duration
	// DrainTimeout is how long a rebalance or the end of Run waits for work in
	// progress, before it cancels the handlers' context. Default 20 s, at most 1 hour.
	DrainTimeout time.Duration

	// OnAssigned is called before any message of the partitions starts. OnRevoked
	// is called when work on them has ended, before another member can have them.
	// OnLost is called in its place if one may have them already.
	//
	// They are called one at a time, never with no partitions, and must not call
	// Close. The group waits for them, and expels a member whose callbacks take
	// more than a few seconds beyond DrainTimeout. A panic stops the consumer.
	OnAssigned, OnRevoked, OnLost func([]Partition)

	// Logger hears of failures that the consumer goes on from. Default: slog.Default().
	Logger *slog.Logger

	// TracerProvider gets a span for each call of a handler's function, a store's
	// included, in the trace of the message's sender. Default: no spans.
	TracerProvider trace.TracerProvider
	// Propagator finds that trace in the headers, and needs a TracerProvider.
	// Default: W3C Trace Context, which is read beside any other too.
	Propagator propagation.TextMapPropagator
	// MeterProvider gets the Consumer's metrics. Default: none.
	MeterProvider metric.MeterProvider
}

const (
	maxWorkers        = 10_000
	maxWindow         = 1 << 20
	maxFetchBytes     = 32 << 20
	maxGroupID        = math.MaxInt16 // the longest string on the wire
	minSessionTimeout = 10 * time.Millisecond
	maxTimeout        = time.Hour
)

func (c Config) withDefaults() Config {
	c.Topics = slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	c.ParkAfter = cmp.Or(c.ParkAfter, time.Minute)
	c.MaxProcessingTime = cmp.Or(c.MaxProcessingTime, 5*time.Minute)
	c.FetchBytes = cmp.Or(c.FetchBytes, 1<<20)
	if len(c.Strategies) == 0 {
		c.Strategies = []Strategy{CooperativeSticky, RangeStrategy}
	}
	c.Window = cmp.Or(c.Window, 8192)
	c.WindowBytes = cmp.Or(c.WindowBytes, 16<<20)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 30*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 20*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("group", c.GroupID)
	return c
}

// check reports every problem, except with Brokers, of a Config that has its defaults.
func (c Config) check(needsGroup bool) error {
	problems := []error{c.providers().Check()}
	switch {
	case c.GroupID == "" && needsGroup:
		problems = append(problems, errors.New("Config.GroupID is empty: name the group under which offsets are stored"))
	case len(c.GroupID) > maxGroupID:
		problems = append(problems, fmt.Errorf("Config.GroupID has %d bytes: the limit is %d", len(c.GroupID), maxGroupID))
	}
	if len(c.Topics) == 0 {
		problems = append(problems, errors.New("Config.Topics is empty: give at least one"))
	}
	for _, topic := range c.Topics {
		if err := cluster.CheckTopicName(topic); err != nil {
			problems = append(problems, fmt.Errorf("Config.Topics: %w", err))
		}
	}
	if c.DeadLetterTopic != "" {
		if err := cluster.CheckTopicName(c.DeadLetterTopic); err != nil {
			problems = append(problems, fmt.Errorf("Config.DeadLetterTopic: %w", err))
		} else if slices.Contains(c.Topics, c.DeadLetterTopic) {
			problems = append(problems, fmt.Errorf("Config.DeadLetterTopic %q is one of Config.Topics: its messages would go round for ever", c.DeadLetterTopic))
		}
	}
	if c.InstanceID != "" && cluster.CheckTopicName(c.InstanceID) != nil { // Kafka has one rule for both
		problems = append(problems, fmt.Errorf("Config.InstanceID is %.300q: give up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'", c.InstanceID))
	}
	for i, s := range c.Strategies {
		if known := []Strategy{CooperativeSticky, Sticky, RangeStrategy, RoundRobin}; !slices.Contains(known, s) || slices.Contains(c.Strategies[:i], s) {
			problems = append(problems, fmt.Errorf("Config.Strategies[%d] is %.100q: give each of %q once at most", i, s, known))
		}
	}
	return errors.Join(append(problems,
		within("Config.Start", c.Start, StartEarliest, StartCommitted),
		within("Config.Ordering", c.Ordering, OrderByKey, Unordered),
		within("Config.MaxProcessingTime", c.MaxProcessingTime, time.Millisecond, longestDelay),
		within("Config.FetchBytes", c.FetchBytes, 1, maxFetchBytes),
		within("Config.Workers", cmp.Or(c.Workers, usualWorkers), 1, maxWorkers),
		notNegative("Config.MaxAttempts", c.MaxAttempts),
		notNegative("Config.ParkAfter", c.ParkAfter),
		within("Config.Window", c.Window, 1, maxWindow),
		notNegative("Config.WindowBytes", c.WindowBytes),
		within("Config.SessionTimeout", c.SessionTimeout, minSessionTimeout, maxTimeout),
		within("Config.DrainTimeout", c.DrainTimeout, time.Nanosecond, maxTimeout),
	)...)
}

func within[T ~int | time.Duration](field string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v: give %v to %v, or 0 for the default", field, value, least, most)
	}
	return nil
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("%s is %v: it must not be negative", field, value)
	}
	return nil
}
