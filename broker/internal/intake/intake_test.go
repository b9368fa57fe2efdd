package intake

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/record"
)

const now = 10_000_000

func settings(t testing.TB, pairs string) *controller.Settings {
	given := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		given[name] = value
	}
	s, err := controller.NewSettings(given)
	if err != nil {
		t.Fatal(err)
	}
	return &s
}

// batch has a record of size zeros for each timestamp.
func batch(t testing.TB, codec kafka.Compression, size int, timestamps ...int64) record.Batch {
	var b record.Builder
	for _, timestamp := range timestamps {
		b.Add(&record.Record{Timestamp: timestamp, Value: make([]byte, size)})
	}
	packed, err := b.Unsealed().Pack(codec, nil)
	if err != nil {
		t.Fatal(err)
	}
	packed.Seal(record.NoStamp())
	return packed
}

func TestTopicsSettingsDecide(t *testing.T) {
	const hour = 3_600_000
	for name, c := range map[string]struct {
		settings string
		version  int16
		batch    record.Batch
		want     error
	}{
		"an hour ahead":         {"", 3, batch(t, 0, 1, 0, now+hour), nil},
		"more":                  {"", 3, batch(t, kafka.Gzip, 1, now+hour+1, 0), kafka.InvalidTimestamp},
		"any time ahead":        {"message.timestamp.after.max.ms=9223372036854775807", 3, batch(t, 0, 1, 1<<62), nil},
		"just behind":           {"message.timestamp.before.max.ms=5", 3, batch(t, 0, 1, now-5, record.NoTimestamp), nil},
		"too far behind":        {"message.timestamp.before.max.ms=5", 3, batch(t, 0, 1, now, now-6), kafka.InvalidTimestamp},
		"ahead but replaced":    {"message.timestamp.type=LogAppendTime", 3, batch(t, 0, 1, 2*now), nil},
		"zstd too early":        {"", 6, batch(t, kafka.Zstd, 1, 0), kafka.UnsupportedCompressionType},
		"zstd":                  {"", 7, batch(t, kafka.Zstd, 1, 0), nil},
		"no key":                {"cleanup.policy=compact", 3, batch(t, kafka.Snappy, 1, 0), kafka.InvalidRecord},
		"small while packed":    {"max.message.bytes=500", 3, batch(t, kafka.Lz4, 1000, 0), nil},
		"large once unpacked":   {"max.message.bytes=500 compression.type=uncompressed", 3, batch(t, kafka.Lz4, 1000, 0), kafka.MessageSizeTooLarge},
		"larger than a segment": {"max.message.bytes=2000000 segment.bytes=1048576", 3, batch(t, 0, 1<<20, 0), kafka.RecordListTooLarge},
	} {
		r := Request{Lanes: NewLanes(), Version: c.version}
		if _, err := r.admit(c.batch, settings(t, c.settings), time.UnixMilli(now)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestEveryCodecBecomesEveryOther(t *testing.T) {
	plain := batch(t, 0, 100, 1, 2)
	for from := range kafka.Zstd + 1 {
		for to, name := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
			r := Request{Lanes: NewLanes(), Version: 7}
			b, err := r.admit(batch(t, from, 100, 1, 2), settings(t, "compression.type="+name), time.UnixMilli(now))
			if err != nil {
				t.Fatal(err)
			}
			records, err := b.Unpack(record.ModestSize)
			if err = errors.Join(err, b.Verify()); err != nil || int(b.Codec()) != to || !bytes.Equal(records, plain[record.HeaderSize:]) {
				t.Errorf("from %v to %s: %v, %v", from, name, b.Codec(), err)
			}
		}
	}
}

func TestRequestUnpacksOnlySoMuch(t *testing.T) {
	large, topic := batch(t, kafka.Zstd, record.MaxDecompressed-100, 0), settings(t, "")
	r := Request{Lanes: NewLanes(), Version: 7}
	for i := range 100 {
		if _, err := r.admit(large, topic, time.UnixMilli(now)); (err == nil) != (i < 4) || err != nil && !errors.Is(err, kafka.MessageSizeTooLarge) {
			t.Fatalf("batch %d: %v", i, err)
		}
	}
	if r.unpacked > maxUnpacked+record.ModestSize+record.MaxDecompressed || len(r.Lanes.modest)+len(r.Lanes.large) > 0 {
		t.Errorf("it has unpacked %d bytes, and holds %d places", r.unpacked, len(r.Lanes.modest)+len(r.Lanes.large))
	}
}

func TestLargeBatchesHoldUpNoOthers(t *testing.T) {
	r := Request{Lanes: NewLanes(), Version: 7}
	for range largeAtOnce {
		r.Lanes.large <- struct{}{}
	}
	for codec := range kafka.Zstd + 1 {
		if _, err := r.admit(batch(t, codec, 1<<19, 0), settings(t, ""), time.UnixMilli(now)); err != nil {
			t.Error(err)
		}
	}
}

func FuzzTake(f *testing.F) {
	topics := []*controller.Settings{settings(f, ""), settings(f, "compression.type=snappy message.timestamp.type=LogAppendTime"), settings(f, "compression.type=uncompressed")}
	for codec := range kafka.Zstd + 1 {
		f.Add([]byte(batch(f, codec, 3, 1, 2)), uint8(codec))
	}
	lanes := NewLanes()
	f.Fuzz(func(t *testing.T, records []byte, topic uint8) {
		records = slices.Clone(records)
		if first, _, err := record.Split(records); err == nil {
			first.Seal(first.Stamp()) // or the CRC would stop nearly everything
		}
		b, err := (&Request{Lanes: lanes, Version: 7}).admit(records, topics[int(topic)%len(topics)], time.UnixMilli(now))
		if err != nil {
			if !errors.As(err, new(kafka.Error)) {
				t.Fatalf("no error code for %v", err)
			}
			return
		}
		var reader record.Reader
		var r record.Record
		count := int64(0)
		for reader.Reset(b); reader.Next(&r) && r.Timestamp <= b.MaxTimestamp(); {
			count++
		}
		if err := errors.Join(reader.Err(), b.Verify()); err != nil || count != b.Span() {
			t.Fatalf("took a batch of which %d of %d records can be read: %v", count, b.Span(), err)
		}
	})
}

// admit puts records through the checks in the order of a request.
func (r *Request) admit(records []byte, topic *controller.Settings, now time.Time) (record.Batch, error) {
	if err := Screen(&kmsg.ProduceRequest{
		TransactionID: new("id"), Topics: []kmsg.ProduceRequestTopic{{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}},
	}); err != nil {
		return nil, err
	}
	b, err := r.Split(records)
	if err != nil {
		return nil, err
	}
	return r.Take(b, topic, now)
}
