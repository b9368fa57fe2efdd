package record_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/segmentio/kafka-go/compress"

	"github.com/onceward/onceward/internal/record"
)

func TestPackedBatchIsSmallerAndKafkaGoUnpacksIt(t *testing.T) {
	var packed record.Batch
	for _, count := range []int{2000, 3} {
		plain := madeByKafkaGo(t, compress.None, orders(count))
		for _, codec := range codecs[1:] {
			var err error
			if packed, err = plain.Pack(codec, packed); err != nil {
				t.Fatal(err)
			}
			packed.Seal(record.NoStamp())
			if size, _ := record.Size(packed); size != len(packed) || size >= len(plain) || packed.Verify() != nil || packed.CheckFresh() != nil {
				t.Errorf("%v made a bad batch of %d bytes from %d", codec, len(packed), len(plain))
			}
			unpacked, err := io.ReadAll(codec.Codec().NewReader(bytes.NewReader(packed[record.HeaderSize:])))
			if err != nil || !bytes.Equal(unpacked, plain[record.HeaderSize:]) {
				t.Errorf("%v, %d records: kafka-go unpacked other bytes: %v", codec, count, err)
			}
		}
		if _, err := plain.Pack(5, nil); err == nil {
			t.Error("an unknown codec was accepted")
		}
	}
}
