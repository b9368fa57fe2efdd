package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/stores"
)

// storeParking is the table of an SQL store. A message's ref is its Seq.
type storeParking struct{ store *stores.Store }

func (s storeParking) close() { s.store.Close() }

func (storeParking) canonical(ref string) (string, error) {
	seq, err := parseSeq(ref)
	return number(seq), err
}

func parseSeq(ref string) (int64, error) {
	seq, err := strconv.ParseUint(ref, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.100q names no parked message: give the number under REF in onceward parked list", ref)
	}
	return int64(seq), nil
}

func (s storeParking) each(ctx context.Context, visit func(parkedMessage) error) error {
	for p, err := range s.store.SQL.Parked(ctx) {
		if err != nil {
			return err
		}
		state := stateQueued
		if p.Permanent {
			state = stateStuck
		} else if p.Blocker {
			state = stateRetrying
		}
		err = visit(parkedMessage{
			Ref: number(p.Seq), State: state, ID: p.ID, Reason: p.Reason, Attempts: p.Attempts, Since: p.ParkedAt.UTC(),
			Message: encodeMessage(p.Message), raw: p.Message,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s storeParking) resolve(ctx context.Context, r resolution, done func(ref, id string)) error {
	switch {
	case r.restamp:
		return errors.New("--restamp is for --dead-letters: a store's message keeps its time")
	case r.all:
		return s.retryAll(ctx, done)
	}
	named, err := s.find(ctx, r.refs)
	if err != nil {
		return err
	}
	for _, p := range named {
		switch {
		case r.discard:
			err = s.store.SQL.Discard(ctx, p.Seq)
		case r.value != nil:
			err = s.store.SQL.RetryWith(ctx, p.Seq, r.value)
		default:
			err = s.store.SQL.Retry(ctx, p.Seq)
		}
		// A retry of the one before may have let this one through.
		if err != nil && (r.discard || r.value != nil || !errors.Is(err, sqldedup.ErrNotParked)) {
			return err
		}
		done(number(p.Seq), p.ID)
	}
	return nil
}

// find returns the messages that refs name, without their content, or an error if one is not parked.
// They come last first: discarding the first of a key lets the next go on, which may be one to discard too.
func (s storeParking) find(ctx context.Context, refs []string) (named []sqldedup.Parked, err error) {
	unseen := map[int64]bool{}
	for _, ref := range refs {
		seq, err := parseSeq(ref)
		if err != nil {
			return nil, err
		}
		unseen[seq] = true
	}
	for p, err := range s.store.SQL.Parked(ctx) {
		if err != nil {
			return nil, err
		}
		if unseen[p.Seq] {
			named = append(named, sqldedup.Parked{Seq: p.Seq, ID: p.ID})
		}
		if delete(unseen, p.Seq); len(unseen) == 0 {
			slices.SortFunc(named, func(a, b sqldedup.Parked) int { return cmp.Compare(b.Seq, a.Seq) })
			return named, nil
		}
	}
	return nil, fmt.Errorf("no message of this store is parked as %d, so nothing was changed: see onceward parked list",
		slices.Min(slices.Collect(maps.Keys(unseen))))
}

// retryAll leaves the messages that were parked because they might be copies: a retry vouches that they are not.
func (s storeParking) retryAll(ctx context.Context, done func(ref, id string)) error {
	doubtful, first := 0, int64(0)
	for p, err := range s.store.SQL.Parked(ctx) {
		switch {
		case err != nil:
			return err
		case !p.Permanent && !p.Blocker:
			continue
		case p.Permanent && mayBeCopy(p.ID, p.Reason):
			doubtful, first = doubtful+1, cmp.Or(first, p.Seq)
			continue
		}
		if err := s.store.SQL.Retry(ctx, p.Seq); err == nil {
			done(number(p.Seq), p.ID)
		} else if !errors.Is(err, sqldedup.ErrNotParked) {
			return err
		}
	}
	if doubtful > 0 {
		return fmt.Errorf("--all left out the messages that have no id or are older than the store remembers, and so may have been applied "+
			"(%d, the first being %d): check each, and retry or discard it by its REF", doubtful, first)
	}
	return nil
}

// mayBeCopy reports whether a message was held back because its store could not tell it from one that it has applied.
func mayBeCopy(id, reason string) bool {
	return id == "" || strings.Contains(reason, dedup.ErrExpired.Error())
}
