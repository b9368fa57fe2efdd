package consumer

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/fetch"
	"github.com/onceward/onceward/internal/handling"
	"github.com/onceward/onceward/internal/record"
)

const (
	// slabSize is how many messages are allocated, and admitted, at a time. They
	// fill one of the allocator's size classes.
	slabSize = 122
	// unpackBytes is after how much no further batch is decompressed ahead of its use.
	unpackBytes = 1 << 20
)

// decoder turns one partition's chunks into messages, a few at a time.
type decoder struct {
	claim     *claim // nil in a Scan
	partition group.Partition
	findID    func(*Message) (string, error)

	chunk    fetch.Chunk // without the batches that are begun
	unpacked [][]byte    // the records of its first batches
	left     int         // records that are unpacked and not read
	batch    record.Batch
	reader   record.Reader
	blank    []Message // the rest of the last slab
	origin   *origin   // of the last message
}

// unpack makes more of the chunk ready for decode, once nothing is left, and returns its size.
func (d *decoder) unpack() (size int, err error) {
	d.unpacked = make([][]byte, 0, len(d.chunk.Batches))
	for _, batch := range d.chunk.Batches {
		records, err := batch.Unpack(record.MaxDecompressed)
		if err != nil && len(d.unpacked) == 0 {
			return 0, batchError(batch, err)
		} else if err != nil {
			break // the messages before it come first
		}
		d.unpacked, d.left = append(d.unpacked, records), d.left+batch.Count()
		if size += len(records); size >= unpackBytes {
			break
		}
	}
	return size, nil
}

// decode returns up to limit of the messages that are left, and stops once
// they have maxBytes. Those that it returns with an error are good.
func (d *decoder) decode(limit, maxBytes int) ([]Message, error) {
	if len(d.blank) == 0 {
		d.blank = make([]Message, min(d.left, slabSize))
	}
	slab := d.blank[:min(limit, len(d.blank))]
	var rec record.Record
	var at time.Time
	n, millis := 0, int64(record.NoTimestamp)
	for n < len(slab) && maxBytes > 0 && d.left > 0 {
		if !d.reader.Next(&rec) {
			if err := d.reader.Err(); err != nil {
				return slab[:n], batchError(d.batch, err)
			}
			d.nextBatch()
			continue
		}
		if d.left--; rec.Offset < d.chunk.From {
			continue
		}
		if rec.Timestamp != millis {
			if at, millis = (time.Time{}), rec.Timestamp; millis >= 0 {
				at = time.UnixMilli(millis)
			}
		}
		m := &slab[n]
		m.Topic, m.Partition, m.Offset, m.HighWaterMark = d.partition.Topic, int(d.partition.Number), rec.Offset, d.chunk.HighWatermark
		m.Key, m.Value, m.Headers, m.Time = rec.Key, rec.Value, rec.Headers, at
		if m.origin, m.attempt = d.origin, 1; len(m.Headers) > 0 || d.findID != nil {
			d.identify(m)
		}
		n, maxBytes = n+1, maxBytes-m.size()
	}
	if d.blank = d.blank[n:]; d.left == 0 && !d.reader.Next(&rec) && d.reader.Err() != nil {
		return slab[:n], batchError(d.batch, d.reader.Err())
	}
	return slab[:n], nil
}

func (d *decoder) nextBatch() {
	d.batch = d.chunk.Batches[0]
	d.reader.ResetUnpacked(d.batch, d.unpacked[0])
	d.chunk.Batches, d.unpacked = d.chunk.Batches[1:], d.unpacked[1:]
	if o := d.origin; o == nil || o.epoch != d.batch.LeaderEpoch() || o.topicID != d.chunk.Next.TopicID {
		d.origin = &origin{claim: d.claim, topicID: d.chunk.Next.TopicID, epoch: d.batch.LeaderEpoch()}
	}
}

func (d *decoder) identify(m *Message) {
	var err error
	read := m
	if d.findID != nil {
		read = m.asFirstRead()
	}
	if m.id, err = handling.ID(&m.Message, read, d.findID); err != nil {
		own := *d.origin
		own.idErr, m.origin = err, &own
	}
}

// spent reports whether all of the chunk is decoded.
func (d *decoder) spent() bool { return d.left == 0 && len(d.chunk.Batches) == 0 }

// forget lets go of a spent chunk's bytes, as the next may be long in coming.
func (d *decoder) forget() {
	d.chunk, d.unpacked, d.batch, d.blank = fetch.Chunk{}, nil, nil, nil
	d.reader.Release()
}

func batchError(batch record.Batch, err error) error {
	return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
}
