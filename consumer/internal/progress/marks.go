package progress

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"strings"
)

// Marks are stored as marksPrefix and then, in base64:
//
//	[16]byte topic id, or zeros
//	varint   leader epoch of the last marked message
//	uvarint  offsets without a mark  } repeated, counting on
//	uvarint  offsets with one        } from the committed offset
//	uint32   CRC-32 of the above and the committed offset
//
// The checksum voids the marks when a tool moves the offset and keeps the metadata.
// The prefix holds the format's version. Under any other there are no marks, and
// their messages come again.
const (
	marksPrefix = "onceward1:"
	// maxMarkBytes keeps the text within Kafka's default offset.metadata.max.bytes of 4096.
	maxMarkBytes = 3000
	maxSpans     = maxMarkBytes / 2
)

// span is the offsets from start up to, and without, end.
type span struct{ start, end int64 }

// marks are finished offsets beyond the committed one, in ascending order.
type marks struct {
	spans []span
	epoch int32
	topic [16]byte // which the marks and the committed offset belong to
}

func (m *marks) add(s span, epoch int32) {
	m.epoch = max(m.epoch, epoch)
	if last := len(m.spans) - 1; last >= 0 && m.spans[last].end == s.start {
		m.spans[last].end = s.end
		return
	}
	m.spans = append(m.spans, s)
}

// advance forgets the marks up to offset, and reports whether offset had one.
func (m *marks) advance(offset int64, epoch int32) (marked bool) {
	if epoch > m.epoch {
		// This record is younger than all that were marked. If marks remain, the
		// log was truncated, and they would hide the records that came instead.
		m.spans = nil
	}
	for len(m.spans) > 0 && m.spans[0].start <= offset {
		s := &m.spans[0]
		marked = offset < s.end
		if s.start = offset + 1; s.start >= s.end {
			m.spans = m.spans[1:]
		}
	}
	return marked
}

// encode leaves out the marks that do not fit, whose messages may then come again.
func (m *marks) encode(committed int64) string {
	if len(m.spans) == 0 && m.topic == [16]byte{} {
		return ""
	}
	buf, at := binary.AppendVarint(slices.Clone(m.topic[:]), int64(m.epoch)), committed
	for _, s := range m.spans {
		if len(buf) >= len(m.topic)+maxMarkBytes {
			break
		}
		buf = binary.AppendUvarint(buf, uint64(s.start-at))
		buf = binary.AppendUvarint(buf, uint64(s.end-s.start))
		at = s.end
	}
	buf = binary.BigEndian.AppendUint32(buf, checksum(buf, committed))
	return marksPrefix + base64.RawStdEncoding.EncodeToString(buf)
}

// decodeMarks returns no marks unless the metadata is ours and whole.
func decodeMarks(c Checkpoint) (m marks) {
	text, ours := strings.CutPrefix(c.Metadata, marksPrefix)
	buf, err := base64.RawStdEncoding.DecodeString(text)
	if !ours || err != nil || len(buf) < len(m.topic)+crc32.Size || c.Offset < 0 {
		return marks{}
	}
	buf, sum := buf[:len(buf)-crc32.Size], buf[len(buf)-crc32.Size:]
	epoch, n := binary.Varint(buf[len(m.topic):])
	if n <= 0 || binary.BigEndian.Uint32(sum) != checksum(buf, c.Offset) {
		return marks{}
	}
	var bounds []int64
	for buf, at := buf[len(m.topic)+n:], c.Offset; len(buf) > 0; {
		step, n := binary.Uvarint(buf)
		if n <= 0 || step > uint64(math.MaxInt64-at) {
			return marks{}
		}
		buf, at = buf[n:], at+int64(step)
		bounds = append(bounds, at)
	}
	m = marks{epoch: int32(epoch), topic: [16]byte(buf)}
	for ; len(bounds) >= 2; bounds = bounds[2:] {
		m.spans = append(m.spans, span{bounds[0], bounds[1]})
	}
	return m
}

func checksum(body []byte, committed int64) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(body), crc32.IEEETable, binary.BigEndian.AppendUint64(nil, uint64(committed)))
}
