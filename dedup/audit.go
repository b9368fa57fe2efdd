package dedup

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/onceward/onceward/consumer"
)

// An audit looks up this many messages, or bytes of them, at a time.
const (
	auditMessages = 1000
	auditBytes    = 4 << 20
)

// Status is what became of a message.
type Status int

const (
	// Applied means that the message has taken effect.
	Applied Status = iota + 1
	// Duplicate means that another copy of it has.
	Duplicate
	// Conflicting means that its id was first used with other content.
	Conflicting
	// Parked means that it, or another copy, waits in the store.
	Parked
	// Discarded means that a person has dropped it, or another copy.
	Discarded
	// Pending means that the group has yet to commit it.
	Pending
	// Expired means that it is so old that retention may have removed its id.
	Expired
	// Missing means that the group has committed it, and the store has never
	// heard of it. It is lost, unless it was handled without this store.
	Missing
)

// Finding is the audit of one message.
type Finding struct {
	Message *consumer.Message
	Status  Status
}

// Audit reports what became of each message of r in store. config is that of
// the consumers that feed the store, which may be running. It changes nothing,
// and its memory does not grow with the topic. An error is the last thing that
// it yields.
func Audit(ctx context.Context, store Ledger, config consumer.Config, r consumer.Range) iter.Seq2[Finding, error] {
	return func(yield func(Finding, error) bool) {
		if config.GroupID == "" {
			yield(Finding{}, errors.New("audit: Config.GroupID is empty: give that of the consumers, whose offsets tell a lost message from one that is yet to come"))
			return
		}
		var page []consumer.Scanned
		size := 0
		for scanned, err := range consumer.Scan(ctx, config, r) {
			if err != nil {
				if judge(ctx, store, page, yield) {
					yield(Finding{}, fmt.Errorf("audit: %w", err))
				}
				return
			}
			page, size = append(page, scanned), size+len(scanned.Key)+len(scanned.Value)
			for _, h := range scanned.Headers {
				size += len(h.Value)
			}
			if len(page) == auditMessages || size >= auditBytes {
				if !judge(ctx, store, page, yield) {
					return
				}
				page, size = nil, 0
			}
		}
		judge(ctx, store, page, yield)
	}
}

// judge yields the findings for a page, and reports whether to go on. The
// group's offsets were read before this, so a committed message has had its claim made.
func judge(ctx context.Context, store Ledger, page []consumer.Scanned, yield func(Finding, error) bool) bool {
	if len(page) == 0 {
		return true
	}
	messages := make([]*consumer.Message, len(page))
	for i, scanned := range page {
		messages[i] = scanned.Message
	}
	claims, err := store.Lookup(ctx, messages)
	if err == nil && len(claims) != len(page) {
		err = fmt.Errorf("the store answered for %d of %d messages", len(claims), len(page))
	}
	if err != nil {
		yield(Finding{}, fmt.Errorf("audit: %w", err))
		return false
	}
	for i, scanned := range page {
		if !yield(Finding{scanned.Message, statusOf(scanned, claims[i])}, nil) {
			return false
		}
	}
	return true
}

func statusOf(m consumer.Scanned, c Claim) Status {
	unclaimed := c.State == Unclaimed || c.State == ClaimExpired
	switch {
	case unclaimed && !m.Committed:
		return Pending
	case c.State == ClaimExpired:
		return Expired
	case c.Conflicting:
		return Conflicting
	case unclaimed:
		return Missing
	case c.State == ClaimParked:
		return Parked
	case c.State == ClaimDiscarded:
		return Discarded
	case c.Offset >= 0 && (c.Partition != m.Partition || c.Offset != m.Offset):
		return Duplicate
	}
	return Applied
}
