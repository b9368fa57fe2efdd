package outboxcontract

import (
	"fmt"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// Stored returns all that topic holds, partition by partition.
func (f *Fixture) Stored(topic string) (log []kafka.Message) {
	f.Helper()
	client, err := cluster.New(f.Cluster().Addrs(), nil)
	f.Must(err)
	defer client.Close()
	for partition := range partitions {
		var part []kafka.Message
		f.Await("the partition can be read", func() bool {
			part, err = f.readPartition(client, topic, partition)
			if err != nil && !wire.Retriable(err) {
				f.Fatal(err)
			}
			return err == nil
		})
		log = append(log, part...)
	}
	return log
}

func (f *Fixture) readPartition(client *cluster.Client, topic string, partition int) (log []kafka.Message, err error) {
	leader, err := f.Cluster().Leader(f.Ctx, topic, partition)
	if err == nil {
		err = client.Refresh(f.Ctx, topic)
	}
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(f.Ctx, int32(leader))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for {
		from := kmsg.NewFetchRequestTopicPartition()
		from.Partition, from.FetchOffset, from.PartitionMaxBytes = int32(partition), int64(len(log)), 4<<20
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
		resp, err := req.RequestWith(f.Ctx, conn)
		if err != nil {
			return nil, err
		}
		answer := resp.Topics[0].Partitions[0]
		if err := wire.Error(answer.ErrorCode); err != nil {
			return nil, err
		}
		for batch, rest, err := record.Split(answer.RecordBatches); err == nil; batch, rest, err = record.Split(rest) {
			var r record.Reader
			r.Reset(batch)
			for rec := (record.Record{}); r.Next(&rec); rec = (record.Record{}) {
				log = append(log, kafka.Message{Topic: topic, Key: rec.Key, Value: rec.Value, Headers: rec.Headers, Time: time.UnixMilli(rec.Timestamp)})
			}
			f.Must(r.Err())
		}
		if int64(len(log)) >= answer.HighWatermark {
			return log, nil
		}
	}
}

// ID returns m's id.
func ID(m kafka.Message) string {
	id, _ := header.Last(m.Headers, header.ID)
	return string(id)
}

// History has, for each key, its values in order.
type History map[string][]string

// FirstCopies reads log as a store would: it drops each message whose id it has
// seen, and counts those. A message without an id, or unlike the first of its
// id, is an error.
func FirstCopies(log []kafka.Message) (history History, copies int, err error) {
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
	got, copies, err := FirstCopies(f.Stored(topic))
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
