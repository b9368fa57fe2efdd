package differential_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wholeBatches leaves out the cut batch with which Kafka fills a byte limit.
func wholeBatches(bytes []byte) (batches []kmsg.RecordBatch) {
	for len(bytes) >= batchHeader {
		var b kmsg.RecordBatch
		size := lengthEnd + int(binary.BigEndian.Uint32(bytes[lengthEnd-4:]))
		if size > len(bytes) || b.ReadFrom(bytes[:size]) != nil {
			break
		}
		batches, bytes = append(batches, b), bytes[size:]
	}
	return batches
}

// batches shows the headers, and the records too if they were fetched.
func (r *renderer) batches(bytes []byte, fetched bool) string {
	var text strings.Builder
	for _, b := range wholeBatches(bytes) {
		fmt.Fprintf(&text, "(offsets %d+%d leader epoch %d attributes %#x %s/%d sequence %d count %d until %s",
			b.FirstOffset, b.LastOffsetDelta, b.PartitionLeaderEpoch, b.Attributes,
			r.producer(b.ProducerID), b.ProducerEpoch, b.FirstSequence, b.NumRecords, r.time(b.MaxTimestamp))
		if fetched {
			text.WriteString(r.records(b))
		}
		text.WriteString(")")
	}
	return text.String()
}

func (r *renderer) records(b kmsg.RecordBatch) string {
	if uint32(b.CRC) != crc32.Checksum(b.AppendTo(nil)[crcEnd:], castagnoli) {
		return " with a bad CRC"
	}
	plain, err := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
	if err != nil {
		return " " + err.Error()
	}
	var text strings.Builder
	for len(plain) > 0 {
		var record kmsg.Record
		length, n := binary.Varint(plain)
		if size := n + int(length); n <= 0 || length < 0 || size > len(plain) || record.ReadFrom(plain[:size]) != nil {
			return text.String() + " and garbage"
		}
		if plain = plain[n+int(length):]; b.Attributes&controlBit != 0 {
			record.Value = nil // which holds the coordinator's epoch
		}
		fmt.Fprintf(&text, " +%d@%s %s=%s", record.OffsetDelta, r.time(b.FirstTimestamp+record.TimestampDelta64), quote(record.Key), quote(record.Value))
		for _, h := range record.Headers {
			fmt.Fprintf(&text, ",%s=%s", h.Key, quote(h.Value))
		}
	}
	return text.String()
}
