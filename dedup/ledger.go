package dedup

import (
	"context"

	"github.com/onceward/onceward/consumer"
)

// Ledger is a store as an audit sees it.
type Ledger interface {
	// Lookup returns the claim on each message's id, in the order of messages,
	// and changes nothing. It is given at most 1,000 at a time.
	Lookup(ctx context.Context, messages []*consumer.Message) ([]Claim, error)
}

// Claim is what a store holds under a message's id.
type Claim struct {
	State ClaimState
	// Conflicting means that the claim was made for other content.
	Conflicting bool
	// Partition and Offset are those of the message that made the claim, or -1
	// if a Request did.
	Partition int
	Offset    int64
}

// ClaimState is what became of the first message with an id.
type ClaimState int

const (
	// Unclaimed means that no message with the id has taken effect or been parked.
	Unclaimed ClaimState = iota
	// ClaimApplied means that it has taken effect.
	ClaimApplied
	// ClaimParked means that it waits in the store.
	ClaimParked
	// ClaimDiscarded means that a person has dropped it.
	ClaimDiscarded
	// ClaimExpired means that there is no claim, and that the message is so old
	// that retention may have removed it.
	ClaimExpired
)
