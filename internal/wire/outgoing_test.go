package wire

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// writes keeps what was written, and where each part began in memory.
type writes struct {
	bytes.Buffer
	starts []*byte
}

func (w *writes) Write(part []byte) (int, error) {
	w.starts = append(w.starts, &part[0])
	return w.Buffer.Write(part)
}

func TestProduceIsWrittenAsKmsgEncodesItWithoutCopyingLargeBatches(t *testing.T) {
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("test"))
	out := outgoing{format: format}
	rapid.Check(t, func(t *rapid.T) {
		req := &kmsg.ProduceRequest{
			Version: rapid.Int16Range(3, 12).Draw(t, "version"), TransactionID: rapid.Ptr(rapid.String(), true).Draw(t, "id"),
			Acks: rapid.Int16().Draw(t, "acks"), TimeoutMillis: rapid.Int32().Draw(t, "time-out"),
		}
		var large []*byte
		for range rapid.IntRange(0, 3).Draw(t, "topics") {
			topic := kmsg.ProduceRequestTopic{Topic: rapid.String().Draw(t, "topic")}
			for i := range rapid.Int32Range(0, 3).Draw(t, "partitions") {
				var batch []byte
				if size := rapid.SampledFrom([]int{-1, 0, 200, largeBatch - 1, largeBatch}).Draw(t, "size"); size >= 0 {
					batch = bytes.Repeat([]byte{rapid.Byte().Draw(t, "content")}, size)
				}
				if len(batch) >= largeBatch {
					large = append(large, &batch[0])
				}
				topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: batch})
			}
			req.Topics = append(req.Topics, topic)
		}
		var got writes
		if err := out.write(&got, Pin(req, req.Version), 7); err != nil || !bytes.Equal(got.Bytes(), format.AppendRequest(nil, req, 7)) {
			t.Fatalf("the request is not what kmsg writes: %v", err)
		}
		for _, start := range large {
			if !slices.Contains(got.starts, start) {
				t.Fatal("a large batch was copied")
			}
		}
	})
}
