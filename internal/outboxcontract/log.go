package outboxcontract

import (
	"fmt"
	"log/slog"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/header"
)

// Stored returns all that topic holds, partition by partition, without the messages' places.
func (f *Fixture) Stored(topic string) (log []kafka.Message) {
	f.Helper()
	config := consumer.Config{Brokers: f.Cluster().Addrs(), Logger: slog.New(slog.NewTextHandler(f.Output(), nil))}
	for m, err := range consumer.Scan(f.Ctx, config, consumer.Range{Topic: topic}) {
		f.Must(err)
		log = append(log, kafka.Message{Topic: topic, Key: m.Key, Value: m.Value, Headers: m.Headers, Time: m.Time})
	}
	return log
}

// ID returns m's id.
func ID(m kafka.Message) string {
	id, _ := header.Last(m.Headers, header.ID)
	return string(id)
}

// History has, for each key, its values in order.
type History map[string][]string

// firstCopies reads log as a store would: it drops each message whose id it has
// seen, and counts those. A message without an id, or unlike the first of its
// id, is an error.
func firstCopies(log []kafka.Message) (history History, copies int, err error) {
	history = History{}
	first := map[string]kafka.Message{}
	for _, m := range log {
		earlier, seen := first[ID(m)]
		switch {
		case ID(m) == "":
			return nil, 0, fmt.Errorf("message %q of key %q has no id", m.Value, m.Key)
		case seen && !cmp.Equal(earlier, m):
			return nil, 0, fmt.Errorf("two messages have one id:\n%s", cmp.Diff(earlier, m))
		case seen:
			copies++
		default:
			first[ID(m)] = m
			history[string(m.Key)] = append(history[string(m.Key)], string(m.Value))
		}
	}
	return history, copies, nil
}

// Expect checks the first copies in topic, and returns the number of later ones.
func (f *Fixture) Expect(topic string, want History) (copies int) {
	f.Helper()
	got, copies, err := firstCopies(f.Stored(topic))
	f.Must(err)
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("topic %s differs (-want +got):\n%s", topic, diff)
	}
	return copies
}

// ExpectOnce is Expect where no message may be there twice.
func (f *Fixture) ExpectOnce(topic string, want History) {
	f.Helper()
	if copies := f.Expect(topic, want); copies != 0 {
		f.Errorf("%d messages of topic %s were sent again", copies, topic)
	}
}

// Add returns one more message for each of n keys, and records them.
func (h History) Add(keys int) (msgs []kafka.Message) {
	for i := range keys {
		key := fmt.Sprint("key-", i)
		value := fmt.Sprint(len(h[key]))
		h[key], msgs = append(h[key], value), append(msgs, Message(key, value))
	}
	return msgs
}
