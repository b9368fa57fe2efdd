package intake

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

const (
	// maxUnpacked is how much one request may have decompressed before its further
	// compressed batches are refused. A batch that fails counts as what it might have cost.
	maxUnpacked = 256 << 20
	// largeAtOnce is how many batches above record.ModestSize a node holds unpacked.
	largeAtOnce = 2
)

// Lanes bound the memory that a node spends on unpacking. Large batches queue
// apart, so that those who send them hold up no others.
type Lanes struct{ modest, large lane }

type lane chan struct{}

// NewLanes returns lanes with room to keep every core busy.
func NewLanes() *Lanes { return &Lanes{make(lane, 2*runtime.GOMAXPROCS(0)), make(lane, largeAtOnce)} }

func (l lane) leave() {
	if l != nil {
		<-l
	}
}

// unpack returns b's records, and the lane to leave when they are no longer needed.
func (r *Request) unpack(b record.Batch) (plain []byte, held lane, err error) {
	if b.Codec() == 0 {
		return b[record.HeaderSize:], nil, nil
	}
	if r.unpacked >= maxUnpacked {
		return nil, nil, fmt.Errorf("the request unpacks to more than %d MiB: %w", maxUnpacked>>20, kafka.MessageSizeTooLarge)
	}
	held = r.Lanes.modest
	if plain, err = r.unpackIn(held, b, record.ModestSize); errors.Is(err, record.ErrTooLarge) {
		held.leave()
		held = r.Lanes.large
		plain, err = r.unpackIn(held, b, record.MaxDecompressed)
	}
	if errors.Is(err, record.ErrTooLarge) {
		return nil, held, fmt.Errorf("%w: %w", err, kafka.MessageSizeTooLarge)
	} else if err != nil {
		return nil, held, fmt.Errorf("%w: %w", err, kafka.InvalidRecord)
	}
	return plain, held, nil
}

func (r *Request) unpackIn(l lane, b record.Batch, limit int) ([]byte, error) {
	l <- struct{}{}
	plain, err := b.Unpack(limit)
	if err != nil {
		r.unpacked += limit
		return nil, err
	}
	r.unpacked += len(plain)
	return plain, nil
}
