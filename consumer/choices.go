package consumer

import "github.com/onceward/onceward/internal/fetch"

// Start is where a partition is read from if the group has no offset for it. A
// partition that appears after the consumer has joined is always read from its
// earliest offset, as all its messages are new.
type Start int

const (
	// StartEarliest reads all that the partition holds.
	StartEarliest Start = iota
	// StartLatest passes over what it holds, and commits that place at once.
	StartLatest
	// StartCommitted stops the consumer with ErrNoOffset, unless the partition is
	// empty. Use it to take over a group from another client, where a mistake in
	// its name would otherwise replay the topic.
	StartCommitted
)

func (s Start) placement() fetch.Placement {
	return [...]fetch.Placement{StartEarliest: fetch.AtStart, StartLatest: fetch.AtEnd, StartCommitted: fetch.IfEmpty}[s]
}

// Ordering is which messages Run handles one after another, in log order. A
// message that is given up leaves its place under each.
type Ordering int

const (
	// OrderByKey orders the messages of one key in one partition, and those of a
	// partition that have no key.
	OrderByKey Ordering = iota
	// OrderByPartition orders all messages of a partition. A run then holds, of
	// each partition, only neighbours with one key, and Config.ParkAfter does not apply.
	OrderByPartition
	// Unordered handles any messages at once, even those of one key.
	Unordered
)

// Strategy is a way to divide partitions among the members of a group, under the
// name that Kafka's Java client gives it. All but CooperativeSticky are eager:
// every member stops work for each rebalance.
type Strategy string

const (
	// CooperativeSticky divides as Sticky does, and stops only the partitions that move.
	CooperativeSticky Strategy = "cooperative-sticky"
	// Sticky divides evenly, and moves as few partitions as it can.
	Sticky Strategy = "sticky"
	// RangeStrategy gives each member a consecutive stretch of each topic.
	RangeStrategy Strategy = "range"
	// RoundRobin deals the partitions of all topics out in turn.
	RoundRobin Strategy = "roundrobin"
)
