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

func TestProduceIsWrittenAsKmsgEncodesItWithoutCopyingLargePieces(t *testing.T) {
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("test"))
	out := outgoing{format: format}
	rapid.Check(t, func(t *rapid.T) {
		req := &kmsg.ProduceRequest{
			Version: rapid.Int16Range(3, 12).Draw(t, "version"), TransactionID: rapid.Ptr(rapid.String(), true).Draw(t, "id"),
			Acks: rapid.Int16().Draw(t, "acks"), TimeoutMillis: rapid.Int32().Draw(t, "time-out"),
		}
		ours := &Produce{ProduceRequest: *req}
		var large []*byte
		for _, name := range rapid.SliceOfNDistinct(rapid.String(), 0, 3, rapid.ID).Draw(t, "topics") {
			topic := kmsg.ProduceRequestTopic{Topic: name}
			for i := range rapid.Int32Range(1, 3).Draw(t, "partitions") {
				var pieces [][]byte
				for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 200, largePiece - 1, largePiece}), 1, 3).Draw(t, "sizes") {
					piece := bytes.Repeat([]byte{rapid.Byte().Draw(t, "content")}, size)
					if pieces = append(pieces, piece); size >= largePiece {
						large = append(large, &piece[0])
					}
				}
				ours.Batches = append(ours.Batches, Batch{name, i, pieces})
				topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: slices.Concat(pieces...)})
			}
			req.Topics = append(req.Topics, topic)
		}
		var got writes
		want := format.AppendRequest(nil, req, 7)
		if err := out.write(&got, Pin(ours, req.Version), 7); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Fatalf("the request is not what kmsg writes: %v", err)
		}
		if !bytes.Equal(format.AppendRequest(nil, ours, 7), want) {
			t.Fatal("in one piece, the request is not what kmsg writes")
		}
		for _, start := range large {
			if !slices.Contains(got.starts, start) {
				t.Fatal("a large piece was copied")
			}
		}
	})
}
