package redisdedup

import (
	"context"
	"fmt"
	"slices"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

var _ dedup.Ledger = (*Guard)(nil)

// Lookup implements dedup.Ledger. A message that is partly applied is
// dedup.ClaimParked. One that has no id, or whose attempts have left no marker,
// is dedup.Unclaimed.
func (g *Guard) Lookup(ctx context.Context, messages []*consumer.Message) ([]dedup.Claim, error) {
	claims := make([]dedup.Claim, 0, len(messages))
	for some := range slices.Chunk(messages, maxCallIDs) {
		c := &call{script: lookupScript, keys: []any{g.keys.horizons}}
		for _, m := range some {
			record := g.keys.record(m.FirstTopic(), m.ID())
			c.keys, c.args = append(c.keys, record), append(c.args, m.FirstTopic())
		}
		replies, err := g.link.read(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("redisdedup: look up ids: %w", outage(err))
		}
		for i, m := range some {
			claim, err := g.claimOn(m, replies[i])
			if err != nil {
				return nil, about(m.FirstTopic(), m.ID(), err)
			}
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// claimOn reads lua/lookup.lua's reply for m.
func (g *Guard) claimOn(m *consumer.Message, reply any) (dedup.Claim, error) {
	none := dedup.Claim{Partition: -1, Offset: -1}
	fingerprint, unfit := g.identify(m)
	if horizon, pruned := reply.(int64); pruned && unfit == nil && millis(&m.Message) <= horizon {
		none.State = dedup.ClaimExpired
	}
	stored, found := reply.(string)
	if !found {
		return none, nil
	}
	r, err := decodeRecord(stored)
	if err != nil {
		return dedup.Claim{}, err
	}
	claim := dedup.Claim{Conflicting: r.fingerprint != fingerprint, Partition: r.partition, Offset: r.offset}
	switch r.state {
	case stateDone:
		claim.State = dedup.ClaimApplied
	case statePartial:
		claim.State = dedup.ClaimParked
	case stateDiscarded:
		claim.State = dedup.ClaimDiscarded
	case stateBegun, stateBegunAgain:
		if !claim.Conflicting {
			return none, nil
		}
	}
	return claim, nil
}
