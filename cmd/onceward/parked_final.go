package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/internal/stores"
)

// refBytes is how much of a digest names a message that has no number.
const refBytes = 8

// finalParking holds messages that will never run, and can only be discarded.
type finalParking struct {
	walk func(context.Context, func(parkedMessage) error) error
	// noRetry says why, and what to do in its place.
	noRetry string
}

// conflictParking holds the messages that reused an id with other content.
func conflictParking(store *stores.Store) finalParking {
	walk := func(ctx context.Context, visit func(parkedMessage) error) error {
		for c, err := range store.Conflicts(ctx) {
			if m := c.Message; err == nil {
				err = visit(parkedMessage{
					Ref:   digestRef([]byte(placeOf(&m)), []byte(c.ID), []byte(number(c.SeenAt.UnixMilli())), m.Key, m.Value),
					State: stateConflicting, ID: c.ID, Reason: dedup.ErrConflict.Error(), Since: c.SeenAt.UTC(),
					Message: encodeMessage(m), Omitted: c.Omitted, raw: m, discard: func() error { return store.Dismiss(ctx, c) },
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return finalParking{walk, "a conflict cannot be retried, as its id belongs to another message: " +
		"if it should take effect, send it with a new id, and then discard it"}
}

// partialParking holds the messages that a Redis store has partly applied.
func partialParking(guard *redisdedup.Guard) finalParking {
	walk := func(ctx context.Context, visit func(parkedMessage) error) error {
		for p, err := range guard.PartlyApplied(ctx) {
			if m := (kafka.Message{Topic: p.Scope, Partition: p.Partition, Offset: p.Offset}); err == nil {
				err = visit(parkedMessage{
					Ref: digestRef([]byte(p.Scope), []byte(p.ID)), State: statePartial, ID: p.ID, Reason: p.Reason, Since: p.Since.UTC(),
					Message: encodeMessage(m), Omitted: true, raw: m, discard: func() error { return guard.Discard(ctx, p.Scope, p.ID) },
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return finalParking{walk, "a partly applied message cannot be retried, as its first commands would run twice: " +
		"run the rest by hand, and then discard it"}
}

func digestRef(parts ...[]byte) string {
	digest := dedup.FingerprintOf(parts...)
	return hex.EncodeToString(digest[:refBytes])
}

func (finalParking) canonical(ref string) (string, error) {
	if digest, err := hex.DecodeString(ref); err != nil || len(digest) != refBytes {
		return "", fmt.Errorf("%.100q names no such message: give the %d digits under REF in onceward parked list", ref, hex.EncodedLen(refBytes))
	}
	return strings.ToLower(ref), nil
}

func (f finalParking) each(ctx context.Context, visit func(parkedMessage) error) error {
	return f.walk(ctx, visit)
}

func (f finalParking) resolve(ctx context.Context, r resolution, done func(ref, id string)) error {
	if !r.discard {
		return errors.New(f.noRetry)
	}
	named, err := findParked(ctx, f, r.refs)
	if err != nil {
		return err
	}
	for _, m := range named {
		if err := m.discard(); err != nil {
			return err
		}
		done(m.Ref, m.ID)
	}
	return nil
}
