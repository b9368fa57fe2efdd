package txn

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/onceward/onceward/broker/internal/controller"
)

// valueVersion is the first byte of a record's value. The rest is a state, as JSON.
const valueVersion = 1

// encode makes a tombstone of nil.
func encode(s *state) ([]byte, error) {
	if s == nil {
		return nil, nil
	}
	body, err := json.Marshal(s)
	return append([]byte{valueVersion}, body...), err
}

// decode returns nil for a tombstone.
func decode(value []byte) (*state, error) {
	if value == nil {
		return nil, nil
	}
	if len(value) == 0 || value[0] != valueVersion {
		return nil, errors.New("it is from a newer Onceward")
	}
	var s state
	if err := json.Unmarshal(value[1:], &s); err != nil {
		return nil, err
	}
	negative := func(p controller.PartitionID) bool { return p.Index < 0 }
	if s.Phase < idle || s.Phase > completed || s.Producer.ID < 0 || s.Producer.Epoch < 0 || slices.ContainsFunc(s.Partitions, negative) {
		return nil, errors.New("it is out of range")
	}
	return &s, nil
}
