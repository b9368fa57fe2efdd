package record

import "encoding/binary"

// Marker is the control record that ends a producer's transaction in a partition.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

// The key of a control record is a version and one of these.
const (
	abortType  = 0
	commitType = 1
)

// Batch returns the marker as a batch of the given producer.
func (m Marker) Batch(producerID int64, epoch int16, timestamp int64) Batch {
	key := []byte{0, 0, 0, abortType}
	if m.Commit {
		key[3] = commitType
	}
	var builder Builder
	builder.Add(&Record{Timestamp: timestamp, Key: key, Value: binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch))})
	b := builder.Finish(NoStamp())
	b[atAttributes+1] |= attrControl
	b.SealTransactional(Stamp{producerID, epoch, -1})
	return b
}

// Marker reads a control batch. ok is false for any other batch, and for
// control records of other kinds.
func (b Batch) Marker() (m Marker, ok bool) {
	if !b.Control() {
		return m, false
	}
	var reader Reader
	var r Record
	if reader.Reset(b); !reader.Next(&r) || len(r.Key) < 4 || len(r.Value) < 6 {
		return m, false
	}
	kind := binary.BigEndian.Uint16(r.Key[2:])
	return Marker{kind == commitType, int32(binary.BigEndian.Uint32(r.Value[2:]))}, kind == abortType || kind == commitType
}

// SealTransactional is Seal for a batch that belongs to a transaction.
func (b Batch) SealTransactional(s Stamp) {
	b[atAttributes+1] |= attrTransactional
	b.Seal(s)
}
