package producer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	defaultMaxBatchBytes  = 1_048_588 // Kafka's default message.max.bytes
	defaultBufferBytes    = 32 << 20
	defaultRequestTimeout = 10 * time.Second
	defaultCloseTimeout   = 10 * time.Second
	defaultTxTimeout      = time.Minute

	leastBatchBytes   = 128
	mostBatchBytes    = 64 << 20
	mostRequestWait   = time.Hour
	leastRequestWait  = time.Millisecond
	leastBufferFactor = 2
	mostIDBytes       = 1024
	leastTxTimeout    = time.Millisecond
	mostTxTimeout     = 24 * time.Hour
)

// Config sets up a Producer. Only Brokers is required. Idempotence and
// acks=all are not settings: they are always on.
type Config struct {
	// Brokers lists one or more brokers of the cluster, as host:port.
	Brokers []string

	// Dialer gives the client id, dial function, TLS and SASL. Default: plain TCP.
	Dialer *kafka.Dialer

	// Balancer picks the partition of every message. It must be safe for
	// concurrent use. Default: keys go by murmur2, as in the Java client, and
	// messages without one are spread evenly. kafka.Hash puts most keys
	// elsewhere, so a topic that it has filled needs it here too.
	Balancer kafka.Balancer

	// Compression is kafka.Gzip, Snappy, Lz4 or Zstd. A batch that it would not
	// make smaller is sent as it is. Default: none.
	Compression kafka.Compression

	// TransactionalID makes this a Producer of transactions, which sends only
	// within Transact. It names one instance of a program across its restarts: a
	// Producer fences all earlier ones with its id. At most 1,024 bytes of UTF-8.
	// Default: no transactions.
	TransactionalID string

	// TransactionTimeout is how long a transaction may last before it is
	// aborted, and so how long a crash can hold up readers. From 1 ms to
	// 24 hours; brokers refuse more than 15 minutes by default. Default: 1 minute.
	TransactionTimeout time.Duration

	// MaxBatchBytes bounds a batch before compression, and so a message with its
	// key and headers. It must not exceed the max.message.bytes of any topic
	// written to. From 128 to 64 MiB. Default: 1,048,588, as on a broker.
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

	// TracerProvider gets a span for each message, whose context then travels in
	// the message's headers. Default: no spans, and no such headers.
	TracerProvider trace.TracerProvider
	// Propagator writes those headers, and needs a TracerProvider.
	// Default: W3C Trace Context.
	Propagator propagation.TextMapPropagator
	// MeterProvider gets the Producer's metrics. Default: none.
	MeterProvider metric.MeterProvider
}

// filled returns c with its defaults, and every problem but those of Brokers.
func (c Config) filled() (Config, error) {
	c.MaxBatchBytes = cmp.Or(c.MaxBatchBytes, defaultMaxBatchBytes)
	leastBuffer := leastBufferFactor * min(c.MaxBatchBytes, mostBatchBytes)
	c.BufferBytes = cmp.Or(c.BufferBytes, max(defaultBufferBytes, leastBuffer))
	c.RequestTimeout = cmp.Or(c.RequestTimeout, defaultRequestTimeout)
	c.CloseTimeout = cmp.Or(c.CloseTimeout, defaultCloseTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	problems := []error{c.providers().Check()}
	if c.TransactionalID == "" && c.TransactionTimeout != 0 {
		problems = append(problems, fmt.Errorf("Config.TransactionTimeout is %v: it needs a TransactionalID", c.TransactionTimeout))
	}
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, defaultTxTimeout)
	if c.TransactionTimeout < leastTxTimeout || c.TransactionTimeout > mostTxTimeout {
		problems = append(problems, fmt.Errorf("Config.TransactionTimeout is %v: it must be from %v to %v", c.TransactionTimeout, leastTxTimeout, mostTxTimeout))
	}
	if len(c.TransactionalID) > mostIDBytes || !utf8.ValidString(c.TransactionalID) {
		problems = append(problems, fmt.Errorf("Config.TransactionalID is %.100q: it must be at most %d bytes of UTF-8", c.TransactionalID, mostIDBytes))
	}
	if c.Compression < 0 || c.Compression > kafka.Zstd {
		problems = append(problems, fmt.Errorf("Config.Compression is %d: it must be 0, kafka.Gzip, Snappy, Lz4 or Zstd", int(c.Compression)))
	}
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
