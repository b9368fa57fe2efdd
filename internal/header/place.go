package header

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strconv"

	"github.com/segmentio/kafka-go"
)

// FirstPlace is where a message stood before it was first repartitioned, or
// retried as a dead letter, as
//
//	1/topic/topic id in hex/partition/leader epoch/offset
//
// whose first field is the format's version. Like FirstTopic, it holds only in CopiedTo.
const FirstPlace = "onceward-first-place"

const placeVersion = "1"

// Place is a position in one particular log.
type Place struct {
	Topic            string
	TopicID          [16]byte
	Partition, Epoch int32
	Offset           int64
}

// Header returns p as a FirstPlace.
func (p Place) Header() kafka.Header {
	value := append(append(make([]byte, 0, len(p.Topic)+64), placeVersion+"/"...), p.Topic...)
	value = hex.AppendEncode(append(value, '/'), p.TopicID[:])
	for _, n := range [...]int64{int64(p.Partition), int64(p.Epoch), p.Offset} {
		value = strconv.AppendInt(append(value, '/'), n, 10)
	}
	return kafka.Header{Key: FirstPlace, Value: value}
}

// FirstPlaceOf returns the FirstPlace of m, if it is one of our copies and has one.
func FirstPlaceOf(m *kafka.Message) (p Place, found bool) {
	if _, _, isCopy := First(m); !isCopy {
		return Place{}, false
	}
	value, _ := Last(m.Headers, FirstPlace)
	fields := bytes.SplitN(value, []byte("/"), 6)
	if len(fields) != 6 || string(fields[0]) != placeVersion || len(fields[2]) != hex.EncodedLen(len(p.TopicID)) {
		return Place{}, false
	}
	_, badID := hex.Decode(p.TopicID[:], fields[2])
	partition, badPartition := strconv.ParseInt(string(fields[3]), 10, 32)
	epoch, badEpoch := strconv.ParseInt(string(fields[4]), 10, 32)
	offset, badOffset := strconv.ParseInt(string(fields[5]), 10, 64)
	if errors.Join(badID, badPartition, badEpoch, badOffset) != nil {
		return Place{}, false
	}
	p.Topic, p.Partition, p.Epoch, p.Offset = string(fields[1]), int32(partition), int32(epoch), offset
	return p, true
}
