package producer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go"
)

const (
	defaultMaxBatchBytes  = 1_048_588 // Kafka's default message.max.bytes
	defaultBufferBytes    = 32 << 20
	defaultRequestTimeout = 10 * time.Second
	defaultCloseTimeout   = 10 * time.Second

	leastBatchBytes   = 128
	mostBatchBytes    = 64 << 20
	mostRequestWait   = time.Hour
	leastRequestWait  = time.Millisecond
	leastBufferFactor = 2
)

// Config sets up a Producer. Only Brokers is required. Idempotence and
// acks=all are not settings: they are always on.
type Config struct {
	// Brokers lists one or more brokers of the cluster, as host:port.
	Brokers []string

	// Dialer gives the client id, dial function, TLS and SASL. Default: plain TCP.
	Dialer *kafka.Dialer

	// MaxBatchBytes bounds a batch, and so a message with its key and headers.
	// It must not exceed the max.message.bytes of any topic written to. From
	// 128 to 64 MiB. Default: 1,048,588, as on a broker.
	MaxBatchBytes int

	// BufferBytes bounds the messages that await their result, each counted at
	// its encoded size plus 128. When it is used up, Send and SendAsync block.
	// At least twice MaxBatchBytes. Default: 32 MiB, or that least if it is more.
	BufferBytes int

	// RequestTimeout is how long a broker may take over one attempt. A slower
	// attempt is repeated; no message fails for it. From 1 ms to 1 hour.
	// Default: 10 s.
	RequestTimeout time.Duration

	// CloseTimeout is how long Close waits for queued messages. Default: 10 s.
	CloseTimeout time.Duration

	// Logger gets a warning when a partition is stuck or loses its sequence,
	// and each retry at debug level. It must not call the Producer.
	// Default: slog.Default().
	Logger *slog.Logger
}

// filled returns c with its defaults, and every problem but those of Brokers.
func (c Config) filled() (Config, error) {
	c.MaxBatchBytes = cmp.Or(c.MaxBatchBytes, defaultMaxBatchBytes)
	leastBuffer := leastBufferFactor * min(c.MaxBatchBytes, mostBatchBytes)
	c.BufferBytes = cmp.Or(c.BufferBytes, max(defaultBufferBytes, leastBuffer))
	c.RequestTimeout = cmp.Or(c.RequestTimeout, defaultRequestTimeout)
	c.CloseTimeout = cmp.Or(c.CloseTimeout, defaultCloseTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	var problems []error
	if c.MaxBatchBytes < leastBatchBytes || c.MaxBatchBytes > mostBatchBytes {
		problems = append(problems, fmt.Errorf("Config.MaxBatchBytes is %d: it must be from %d to %d", c.MaxBatchBytes, leastBatchBytes, mostBatchBytes))
	}
	if c.BufferBytes < leastBuffer {
		problems = append(problems, fmt.Errorf("Config.BufferBytes is %d: it must be at least %d, twice MaxBatchBytes", c.BufferBytes, leastBuffer))
	}
	if c.RequestTimeout < leastRequestWait || c.RequestTimeout > mostRequestWait {
		problems = append(problems, fmt.Errorf("Config.RequestTimeout is %v: it must be from %v to %v", c.RequestTimeout, leastRequestWait, mostRequestWait))
	}
	if c.CloseTimeout < 0 {
		problems = append(problems, fmt.Errorf("Config.CloseTimeout is %v: it must not be negative", c.CloseTimeout))
	}
	return c, errors.Join(problems...)
}
