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

	"github.com/onceward/onceward/internal/cluster"
)

// Config describes a Consumer. Brokers, GroupID and Topics are required, and
// the zero value of every other field is the safe choice.
type Config struct {
	// Brokers are host:port addresses from which the cluster is discovered.
	Brokers []string
	// GroupID names the group, whose members share the partitions and their offsets.
	GroupID string
	// Topics are read from their earliest offset, unless the group has committed
	// one. They need not exist yet.
	Topics []string
	// Dialer gives the client id, dial function, TLS and SASL. Default: plain TCP.
	Dialer *kafka.Dialer

	// MessageID finds what a store recognises a message by. It is called once
	// for each message fetched, from several goroutines. An error, a panic or an
	// empty id leaves the message without one: see Message.IDError.
	// Default: the idempotency-key header.
	MessageID func(*Message) (string, error)

	// Workers is the most calls of a handler at once. Default 64, at most 10,000.
	Workers int
	// MaxAttempts is after how many failures Run gives a message up, as if its
	// error were Permanent. Default 0: never.
	MaxAttempts int
	// ParkAfter is how long a message may keep failing before Run offers it to
	// the handler's Park, to be retried from there. Default 1 minute.
	ParkAfter time.Duration

	// Window is how many messages of a partition are taken on, counting from its
	// oldest unfinished one. Beyond that the partition waits for that message.
	// Default 8,192, at most 1,048,576.
	Window int
	// WindowBytes limits the keys, values and headers of those messages. The
	// last may overshoot it. Default 16 MiB.
	WindowBytes int

	// SessionTimeout is how long the group waits for a silent member before it
	// moves its partitions. Slow handlers do not count as silence. Default 30 s,
	// from 10 ms to 1 hour; Apache Kafka allows 6 s to 30 minutes by default.
	SessionTimeout time.Duration
	// DrainTimeout is how long a rebalance or the end of Run waits for work in
	// progress, before it cancels the handlers' context. Default 20 s, at most 1 hour.
	DrainTimeout time.Duration

	// Logger hears of failures that the consumer goes on from. Default: slog.Default().
	Logger *slog.Logger
}

const (
	maxWorkers        = 10_000
	maxWindow         = 1 << 20
	maxGroupID        = math.MaxInt16 // the longest string on the wire
	minSessionTimeout = 10 * time.Millisecond
	maxTimeout        = time.Hour
)

func (c Config) withDefaults() Config {
	c.Topics = slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	if c.MessageID == nil {
		c.MessageID = idFromHeader
	}
	c.Workers = cmp.Or(c.Workers, 64)
	c.ParkAfter = cmp.Or(c.ParkAfter, time.Minute)
	c.Window = cmp.Or(c.Window, 8192)
	c.WindowBytes = cmp.Or(c.WindowBytes, 16<<20)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 30*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 20*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("group", c.GroupID)
	return c
}

// check reports every problem, except with Brokers, of a Config that has its defaults.
func (c Config) check() error {
	var problems []error
	switch {
	case c.GroupID == "":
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
	return errors.Join(append(problems,
		within("Config.Workers", c.Workers, 1, maxWorkers),
		notNegative("Config.MaxAttempts", c.MaxAttempts),
		notNegative("Config.ParkAfter", c.ParkAfter),
		within("Config.Window", c.Window, 1, maxWindow),
		notNegative("Config.WindowBytes", c.WindowBytes),
		within("Config.SessionTimeout", c.SessionTimeout, minSessionTimeout, maxTimeout),
		within("Config.DrainTimeout", c.DrainTimeout, time.Nanosecond, maxTimeout),
	)...)
}

func within[T int | time.Duration](field string, value, least, most T) error {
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
