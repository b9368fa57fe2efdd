package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// lookupIDs is the most ids that Lookup holds at once.
const lookupIDs = 1000

var _ dedup.Ledger = (*Store)(nil)

// Lookup returns the committed claim on each message's id, in the order of
// messages, and changes nothing. A message with no usable id is found if this
// very message was parked for that.
func (s *Store) Lookup(ctx context.Context, messages []*consumer.Message) ([]dedup.Claim, error) {
	found := make([]dedup.Claim, 0, len(messages))
	for part := range slices.Chunk(messages, lookupIDs) {
		entries := make([]*entry, len(part))
		for i, m := range part {
			entries[i] = s.newEntry(m)
		}
		var (
			claims map[claimKey]claim
			pruned horizons
		)
		err := s.alone(ctx, func(conn *sql.Conn) (err error) {
			if claims, err = s.readClaims(ctx, conn, entries, ""); err == nil {
				pruned, err = s.readHorizons(ctx, conn, entries, "")
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("sqldedup: look up claims: %w: %w", dedup.ErrUnavailable, err)
		}
		for _, e := range entries {
			result := dedup.Claim{Partition: -1, Offset: -1}
			if c, claimed := claims[e.key]; claimed {
				result = dedup.Claim{
					State: c.state.public(), Conflicting: c.fingerprint != e.fingerprint, Partition: c.partition, Offset: c.offset,
				}
			} else if pruned.cover(e) {
				result.State = dedup.ClaimExpired
			}
			found = append(found, result)
		}
	}
	return found, nil
}

func (s claimState) public() dedup.ClaimState {
	switch s {
	case stateParked:
		return dedup.ClaimParked
	case stateDiscarded:
		return dedup.ClaimDiscarded
	default:
		return dedup.ClaimApplied
	}
}
