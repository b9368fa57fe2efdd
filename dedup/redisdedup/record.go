package redisdedup

import (
	"encoding/binary"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
)

// state is the first byte of a record.
type state byte

const (
	stateBegun      state = 'b' // a first attempt has taken the lock
	stateBegunAgain state = 'a' // and so has a later one
	stateDone       state = 'd' // the marker
	statePartial    state = 'p' // a queued command failed
	stateDiscarded  state = 'x'
)

// A record is what Redis holds under an id. lua/prelude.lua knows the same layout.
// Numbers are signed and big-endian.
//
//	| state | token | fingerprint | time | partition | offset | tail |
//	    1       8         32         8        4          8
//	                |<---------------- origin --------------->|
//
// A token is never less than the server's clock in microseconds, so it also dates
// the record. time is the latest among the id's messages, in Unix milliseconds,
// or 0 if they have none.
type record struct {
	state       state
	token       int64
	fingerprint dedup.Fingerprint
	partition   int
	offset      int64
	// tail is the owner of a begun record's lock, Do's value, or why the record is partial.
	tail []byte
}

const (
	originAt   = 1 + 8
	originSize = len(dedup.Fingerprint{}) + 8 + 4 + 8
	tailAt     = originAt + originSize
)

// encodeOrigin returns an origin followed by scope, as lua/claim.lua takes them.
func encodeOrigin(fingerprint dedup.Fingerprint, m *kafka.Message, scope string) []byte {
	origin := append(make([]byte, 0, originSize+len(scope)), fingerprint[:]...)
	origin = binary.BigEndian.AppendUint64(origin, uint64(millis(m)))
	origin = binary.BigEndian.AppendUint32(origin, uint32(m.Partition))
	return append(binary.BigEndian.AppendUint64(origin, uint64(m.Offset)), scope...)
}

// markerHead returns what precedes the origin in the marker of the attempt with token.
func markerHead(token int64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, originAt), byte(stateDone)), uint64(token))
}

// millis returns 0 only for a message that has no time.
func millis(m *kafka.Message) int64 {
	if m.Time.IsZero() {
		return 0
	}
	return max(m.Time.UnixMilli(), 1)
}

func decodeRecord(stored string) (record, error) {
	if len(stored) < tailAt {
		return record{}, fmt.Errorf("the id's key holds %d bytes, which is no record", len(stored))
	}
	b := []byte(stored)
	r := record{
		state:       state(b[0]),
		token:       int64(binary.BigEndian.Uint64(b[1:])),
		fingerprint: dedup.Fingerprint(b[originAt:]),
		partition:   int(int32(binary.BigEndian.Uint32(b[tailAt-12:]))),
		offset:      int64(binary.BigEndian.Uint64(b[tailAt-8:])),
	}
	if len(b) > tailAt {
		r.tail = b[tailAt:]
	}
	switch r.state {
	case stateBegun, stateBegunAgain, stateDone, statePartial, stateDiscarded:
		return r, nil
	}
	return record{}, fmt.Errorf("the id's record has the unknown state %q", r.state)
}
