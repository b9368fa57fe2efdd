package scenario_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/consumer"
)

func valuesOf(messages []*consumer.Message) (values []string) {
	for _, m := range messages {
		values = append(values, strings.TrimSpace(string(m.Value)))
	}
	return values
}

// wantRead checks that a member whose fetches hold one batch, and Scan, get just these values.
func (s *groupScene) wantRead(want []string) {
	s.t.Helper()
	var got []*consumer.Message
	c := s.run(consumer.Config{FetchBytes: 1, Ordering: consumer.OrderByPartition}, func(_ context.Context, m *consumer.Message) error {
		got = append(got, m)
		return nil
	})
	s.awaitNoLag()
	s.must(c.Close())
	if read, scanned := valuesOf(got), valuesOf(s.scan(s.topic)); !slices.Equal(read, want) || !slices.Equal(scanned, want) {
		s.t.Errorf("read %q and scanned %q, want %q", read, scanned, want)
	}
}

func TestAbortedTransactionsAreLeftOutAndTheLagReachesZero(t *testing.T) {
	eachGroupScene(t, 1, func(t *testing.T, s *groupScene) {
		writer := s.franz(kgo.TransactionalID(s.Name(t)))
		for i, name := range []string{"A", "B", "C", "D"} {
			s.must(writer.BeginTransaction())
			for part := range 3 {
				s.must(writer.ProduceSync(s.ctx, &kgo.Record{Value: fmt.Appendf(nil, "%s%-600d", name, part)}).FirstErr())
			}
			s.must(writer.EndTransaction(s.ctx, i%2 == 0))
		}
		const end = 4 * (3 + 1)
		watcher := s.member(consumer.Config{})
		s.until("the last marker is written", func() bool {
			lag, err := watcher.Lag(s.ctx)
			s.must(err)
			return lag[consumer.Partition{Topic: s.topic}] == end
		})
		s.wantRead([]string{"A0", "A1", "A2", "C0", "C1", "C2"})
		s.wantOffset(end)
	})
}

func TestCompactedBatchesGiveEachSurvivorOnceInEveryCodec(t *testing.T) {
	eachGroupScene(t, 0, func(t *testing.T, s *groupScene) {
		s.CreateTopic(t, s.topic, 1, "cleanup.policy=compact", "segment.bytes=1048576")
		write := func(writer *kgo.Client, pairs ...string) {
			for pair := range slices.Chunk(pairs, 2) {
				writer.Produce(s.ctx, &kgo.Record{Key: []byte(pair[0]), Value: fmt.Appendf(nil, "%-300s", pair[1])}, func(_ *kgo.Record, err error) {
					if err != nil {
						t.Error(err)
					}
				})
			}
			s.must(writer.Flush(s.ctx))
		}
		var want []string
		codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
		for i, codec := range codecs {
			writer, survivor := s.franz(kgo.ProducerBatchCompression(codec), kgo.ManualFlushing()), fmt.Sprint("survivor ", i)
			write(writer, "x", "old", survivor, survivor, "y", "old")
			write(writer, "x", "old", "y", "old") // a producer's last batch is kept, though empty
			want = append(want, survivor)
		}
		last := s.franz(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ManualFlushing())
		write(last, "x", "x", "y", "y")
		want = append(want, "x", "y")
		for _, filler := range []string{"fills", "the segment", "and closes it"} {
			write(last, filler, filler+strings.Repeat(" ", 600<<10))
			want = append(want, filler)
		}
		s.until("the log is compacted", func() bool { return !slices.Contains(valuesOf(s.scan(s.topic)), "old") })
		s.wantRead(want)
	})
}
