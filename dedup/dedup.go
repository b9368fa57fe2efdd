// Package dedup holds what the deduplicating stores share.
//
// A store knows a message by (store name, scope, id) and runs its effect once.
// It also keeps a Fingerprint of the content, so that it can tell a second copy
// of a message from another message that reuses the id.
//
// The stores are in packages sqldedup and redisdedup, and deduptest tests a handler
// on either. Audit compares a topic with a store.
package dedup

import (
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup/internal/limits"
)

// The most bytes that a store accepts in each part of a Request and Result. A later
// version may raise them.
const (
	MaxScopeBytes = 255
	MaxIDBytes    = 255
	MaxValueBytes = 1 << 20
)

// Request is something to be done once. For a Kafka message, Scope is the
// topic to which it was first sent, as consumer.Message.FirstTopic gives it, and
// Payload is its value.
type Request struct {
	// Scope keeps the ids of different topics or tenants apart. It may be empty.
	Scope string
	// ID is the same in every copy of the request. It is compared as bytes.
	ID string
	// Key and Payload are the content. Either may be empty.
	Key, Payload []byte
	// Time is when the request was first made, such as a Kafka message's Time. Under
	// retention, a request whose id may have been pruned is then refused with
	// ErrExpired. With no Time, a request whose id was pruned takes effect again.
	Time time.Time
}

// Validate returns an error that wraps ErrNoID or ErrTooLarge if no store could take r.
func (r Request) Validate() error {
	if r.ID == "" {
		return ErrNoID
	}
	if err := limits.CheckBytes("scope", len(r.Scope), MaxScopeBytes); err != nil {
		return err
	}
	return limits.CheckBytes("id", len(r.ID), MaxIDBytes)
}

// Result is the outcome of a Request that has taken effect.
type Result struct {
	// Duplicate is true if an earlier call did the work.
	Duplicate bool
	// Value is what the call that did the work returned.
	Value []byte
}

// Conflict is a message that reused an id with other content. It was not applied.
//
// A store keeps each, with one exception: once an id has 16, a Request with no Time
// only gets ErrConflict, so that a client cannot fill the store by repeating one key.
type Conflict struct {
	ID string
	// Message is the refused message. For a Request, Topic is its Scope, Value
	// its Payload, and Partition and Offset are -1.
	Message kafka.Message
	// Omitted is true if key, value and headers were too large to keep.
	Omitted bool
	// SeenAt is when the store first met this content under the id.
	SeenAt time.Time
}

// Stats counts what one store value has committed since it was opened.
type Stats struct {
	// Applied counts messages that took effect, parked ones included once they do.
	Applied int64
	// Duplicates counts deliveries of a message that was already applied or parked.
	Duplicates int64
	// Conflicts counts deliveries that reused an id with other content.
	Conflicts int64
	// Parked counts messages that were parked, or queued behind a parked one.
	// It does not fall when they leave.
	Parked int64
}
