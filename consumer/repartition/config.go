package repartition

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
)

// MaxPartitions is the limit for either topic.
const MaxPartitions = 10_000

// Config describes a copy. Brokers, Source, Destination and Partitions are required.
type Config struct {
	// Brokers are host:port addresses of the cluster that has both topics.
	Brokers []string
	// Dialer gives the client id, dial function, TLS and SASL. Default: plain TCP.
	Dialer *kafka.Dialer

	// Source is the topic to read. It is not changed.
	Source string
	// Destination is created with the source's settings, unless it exists. Then
	// it must never have had a message, or hold an earlier run of this copy.
	Destination string
	// Partitions is how many the destination has, from 1 to 10,000.
	Partitions int

	// Follow goes on copying what arrives, until the context ends.
	// Default: stop where the source ended at the call.
	Follow bool
	// Balancer is how Shuffle places keys, and must be what the destination's
	// producers will use. It is given only a Key, and must always answer alike.
	// Default: murmur2, as in package producer and the Java client.
	Balancer kafka.Balancer
	// Compression is that of the batches written. Default: none.
	Compression kafka.Compression

	// SkipDeleted goes on, with a warning, where retention or a person has removed
	// messages before they were copied. Default: stop with consumer.ErrDeleted.
	SkipDeleted bool
	// AllowForeign resumes a copy although others have written to the destination
	// since, so that older messages may come after theirs. Default: stop with ErrForeign.
	AllowForeign bool

	// StartTimeout is how long the copy tries to reach the cluster, and to create
	// and check the destination. Default: 30 s.
	StartTimeout time.Duration

	// OnProgress is called at the start and after each transaction, in the
	// caller's goroutine. The copy waits for it. Default: none.
	OnProgress func(Progress)
	// Logger hears of failures that the copy goes on from. Default: slog.Default().
	Logger *slog.Logger
}

func (c Config) withDefaults(how method) Config {
	if c.Balancer == nil && how == shuffle {
		c.Balancer = kafka.Murmur2Balancer{}
	}
	if c.OnProgress == nil {
		c.OnProgress = func(Progress) {}
	}
	c.StartTimeout = cmp.Or(c.StartTimeout, 30*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("source", c.Source, "destination", c.Destination)
	return c
}

// check reports every problem but those of Brokers and Balancer's answers.
func (c Config) check(how method) error {
	problems := []error{checkTopic("the source", c.Source), checkTopic("the destination", c.Destination)}
	if c.Source == c.Destination && c.Source != "" {
		problems = append(problems, fmt.Errorf("source and destination are both %.300q: copy into a new topic", c.Source))
	}
	if c.Partitions < 1 || c.Partitions > MaxPartitions {
		problems = append(problems, fmt.Errorf("Config.Partitions is %d: give 1 to %d", c.Partitions, MaxPartitions))
	}
	if c.Compression < 0 || c.Compression > kafka.Zstd {
		problems = append(problems, fmt.Errorf("Config.Compression is %d: it must be 0, kafka.Gzip, Snappy, Lz4 or Zstd", int(c.Compression)))
	}
	if c.StartTimeout < 0 {
		problems = append(problems, fmt.Errorf("Config.StartTimeout is %v: it must not be negative", c.StartTimeout))
	}
	if c.Balancer != nil && how == coalesce {
		problems = append(problems, errors.New("Config.Balancer is set, and Coalesce places no keys: leave it out, or use Shuffle"))
	}
	return errors.Join(problems...)
}

func checkTopic(which, name string) error {
	if err := cluster.CheckTopicName(name); err != nil {
		return fmt.Errorf("%s: %w", which, err)
	}
	return nil
}

// name is the copy's group and transactional id. It goes by the destination
// alone, so that no two copies can write there at once.
func (c Config) name() string { return "onceward-copy-" + c.Destination }
