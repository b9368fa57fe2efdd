package producer

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
)

const (
	// anyPartition is the choice for a message that may go wherever suits.
	anyPartition = -1
	// turnCost is how far, in the cost of messages without a key, a partition
	// may get ahead of the others in order to fill its batch.
	turnCost = 4 << 10
)

// choose picks the partition's number. It runs without p.mu, as it may call the user's code.
func (t *topic) choose(balancer kafka.Balancer, msg *kafka.Message) (int, error) {
	switch numbers := t.numbers(); {
	case numbers == nil:
		return 0, errTopicDeleted
	case balancer != nil:
		index := balancer.Balance(*msg, numbers...)
		if index < 0 || index >= len(numbers) {
			return 0, fmt.Errorf("Config.Balancer chose partition %d, and the topic has 0 to %d", index, len(numbers)-1)
		}
		return index, nil
	case msg.Key != nil:
		return int(murmur2(msg.Key) & math.MaxInt32 % uint32(len(numbers))), nil
	default:
		return anyPartition, nil
	}
}

// murmur2 is the hash of Kafka's Java client. kafka-go's is out of reach but for
// a copy of the whole message, which costs more than the hash.
func murmur2(key []byte) uint32 {
	const seed, factor = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * factor
		hash = hash*factor ^ (word^word>>24)*factor
	}
	if len(key) > 0 {
		for i, c := range key {
			hash ^= uint32(c) << (8 * i)
		}
		hash *= factor
	}
	hash = (hash ^ hash>>13) * factor
	return hash ^ hash>>15
}

// place returns the partition that choose picked. It needs p.mu.
func (t *topic) place(index int, cost int64) (*partition, error) {
	switch count := len(t.numbers()); {
	case count == 0:
		return nil, errTopicDeleted
	case index >= count:
		return nil, errShrunk(count)
	case index == anyPartition:
		return t.spread(t.partitions[:count], cost), nil
	default:
		return t.partitions[index], nil
	}
}

// spread stays with a partition while its batch is gathering and it has not had its
// share of this round, and then moves to the next that has not. Going round
// without shares would give most to the slowest, whose batches gather longest.
func (t *topic) spread(parts []*partition, cost int64) *partition {
	if part := parts[t.turn]; part.open() == nil || part.keyless >= t.roundEnds {
		if !t.passTurn(parts) {
			t.beginRound(parts)
		}
	}
	parts[t.turn].keyless += cost
	return parts[t.turn]
}

func (part *partition) led() bool { return part.leader != cluster.NoLeader }

// passTurn reports whether a partition with a leader is still owed messages in this round.
func (t *topic) passTurn(parts []*partition) bool {
	for range parts {
		t.turn = (t.turn + 1) % len(parts)
		if part := parts[t.turn]; part.led() && part.keyless < t.roundEnds {
			return true
		}
	}
	return false
}

// beginRound gives the turn to the partition that has had least.
func (t *topic) beginRound(parts []*partition) {
	anyLed := slices.ContainsFunc(parts, (*partition).led)
	var least *partition
	for _, part := range parts {
		if part.led() == anyLed && (least == nil || part.keyless < least.keyless) {
			least = part
		}
	}
	for _, part := range parts {
		// One without a leader is owed nothing when it comes back.
		part.keyless = max(part.keyless, least.keyless)
	}
	t.turn, t.roundEnds = int(least.index), least.keyless+turnCost
}
