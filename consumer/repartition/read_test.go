package repartition

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

// As when a copy that follows meets an outage of its destination, and then a burst in its source.
func TestLargeBatchesBehindSmallPiecesCountAsReadAhead(t *testing.T) {
	const partitions, largeBytes, perAnswer = 100, 400 << 10, 8
	synctest.Test(t, func(t *testing.T) {
		var served atomic.Int64
		dial := wiretest.InMemory(wiretest.Script{Answer: func(ctx context.Context, req kmsg.Request) kmsg.Response {
			fetch, ok := req.(*kmsg.FetchRequest)
			if !ok {
				topic := kmsg.MetadataResponseTopic{Topic: new("src"), Partitions: make([]kmsg.MetadataResponseTopicPartition, partitions)}
				for i := range topic.Partitions {
					topic.Partitions[i].Partition = int32(i)
				}
				return &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{Host: "broker", Port: 1}}, Topics: []kmsg.MetadataResponseTopic{topic}}
			}
			select {
			case <-time.After(time.Millisecond): // by which the answer before has been dealt out
			case <-ctx.Done():
				return nil
			}
			topic := kmsg.FetchResponseTopic{Topic: "src"}
			for i, asked := range fetch.Topics[0].Partitions {
				answer := kmsg.FetchResponseTopicPartition{Partition: asked.Partition}
				if asked.FetchOffset == 0 || i < perAnswer {
					var b record.Builder
					b.Add(&record.Record{Value: make([]byte, min(asked.FetchOffset, 1)*largeBytes)})
					batch := b.Finish(record.NoStamp())
					batch.Place(asked.FetchOffset, 0)
					answer.RecordBatches = batch
					served.Add(int64(len(batch)))
				}
				topic.Partitions = append(topic.Partitions, answer)
			}
			return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{topic}}
		}})
		brokers, err := cluster.New([]string{"broker:1"}, &kafka.Dialer{DialFunc: dial})
		if err != nil {
			t.Fatal(err)
		}
		defer brokers.Close()
		c := &copier{
			config: Config{Source: "src", Follow: true, Logger: slog.New(slog.DiscardHandler)}, cluster: brokers,
			state: &state{cursors: make([]cursor, partitions)}, ends: make([]int64, partitions),
		}
		pieces, stop := c.read(t.Context())
		defer stop()

		time.Sleep(time.Minute)
		if got := served.Load(); got < aheadBytes || got > aheadBytes+perAnswer*largeBytes {
			t.Errorf("%d bytes were read ahead, want %d and one answer at most", got, aheadBytes)
		}
		for before := served.Load(); served.Load() == before; { // the reading goes on once they are taken
			if p := <-pieces; p.err != nil {
				t.Fatal(p.err)
			}
		}
	})
}
