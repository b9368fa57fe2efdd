package deadletter

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
)

// clientName begins the transactional id.
const clientName = "onceward-dead-letters"

// Config says where a dead-letter topic is.
type Config struct {
	Brokers []string
	Dialer  *kafka.Dialer
	Topic   string
	// Timeout is how long a question to the cluster, or a transaction, may take.
	Timeout time.Duration
}

// Topic is a dead-letter topic.
type Topic struct {
	config Config
	admin  *admin.Client
	// Read counts the records read so far, and Resolved the letters retried or discarded.
	Read, Resolved atomic.Int64
	// Foreign is how many records of the last whole reading were no dead letters.
	Foreign int

	heldBytes int
}

// Open returns an error if there is no such topic. The caller must call Close.
func Open(ctx context.Context, config Config) (*Topic, error) {
	client, err := admin.New(config.Brokers, config.Dialer)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	if _, err = client.Topic(ctx, config.Topic); err == nil {
		err = cluster.CheckTopicName(config.Topic + ResolvedSuffix)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Topic{config: config, admin: client, heldBytes: heldBytes}, nil
}

// Close ends the connections.
func (t *Topic) Close() { t.admin.Close() }

func (t *Topic) scan(ctx context.Context, topic string, each func(*consumer.Message) error) error {
	config := consumer.Config{Brokers: t.config.Brokers, Dialer: t.config.Dialer, Logger: slog.New(slog.DiscardHandler)}
	for m, err := range consumer.Scan(ctx, config, consumer.Range{Topic: topic}) {
		if err == nil {
			t.Read.Add(1)
			err = each(m.Message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// letters calls each for every letter, resolved or not, one partition after another.
func (t *Topic) letters(ctx context.Context, resolved outcomes, each func(*Letter) error) error {
	letters, foreign := 0, 0
	err := t.scan(ctx, t.config.Topic, func(m *consumer.Message) (err error) {
		l, isLetter := letterOf(&m.Message)
		if !isLetter {
			foreign++
			return nil
		}
		if l.place, err = consumer.ByPosition(m); err != nil {
			return err
		}
		l.outcome, letters = resolved[l.place], letters+1
		return each(&l)
	})
	if t.Foreign = foreign; err == nil && letters == 0 && foreign > 0 {
		return fmt.Errorf("topic %q holds %d messages, and none is a dead letter: give the consumer's DeadLetterTopic", t.config.Topic, foreign)
	}
	return err
}

// Waiting calls each for the letters that are neither retried nor discarded, in the
// order of their Refs. Of those with one Source it takes the first. It changes nothing.
func (t *Topic) Waiting(ctx context.Context, each func(*Letter) error) error {
	resolved, err := t.outcomesIfAny(ctx)
	if err != nil {
		return err
	}
	listed := map[Source]bool{}
	return t.letters(ctx, resolved, func(l *Letter) error {
		if l.outcome != Waiting {
			return nil
		}
		source := l.source()
		if listed[source] {
			return nil
		}
		listed[source] = true
		return each(l)
	})
}

// Outcomes returns what became of each message that has a letter. It changes nothing.
func (t *Topic) Outcomes(ctx context.Context) (map[Source]Outcome, error) {
	resolved, err := t.outcomesIfAny(ctx)
	if err != nil {
		return nil, err
	}
	found := map[Source]Outcome{}
	return found, t.letters(ctx, resolved, func(l *Letter) error {
		source := l.source()
		if earlier, seen := found[source]; !seen || earlier != Waiting {
			found[source] = l.outcome
		}
		return nil
	})
}
