package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/onceward/onceward/dedup/sqldedup"
)

// sqlParking is the table of an SQL store. A message's ref is its Seq.
type sqlParking struct{ store *sqldedup.Store }

func (sqlParking) canonical(ref string) (string, error) {
	seq, err := strconv.ParseUint(ref, 10, 63)
	if err != nil {
		return "", fmt.Errorf("%.100q names no parked message: give the number under REF in onceward parked list", ref)
	}
	return number(int64(seq)), nil
}

func (s sqlParking) each(ctx context.Context, visit func(parkedMessage) error) error {
	for p, err := range s.store.Parked(ctx) {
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
			Message: encodeMessage(p.Message), raw: p.Message, seq: p.Seq,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s sqlParking) resolve(ctx context.Context, r resolution, done func(ref, id string)) error {
	switch {
	case r.restamp:
		return errors.New("--restamp is for --dead-letters: a store's message keeps its time")
	case r.all:
		return s.retryAll(ctx, done)
	}
	named, err := findParked(ctx, s, r.refs)
	if err == nil && r.value != nil {
		err = checkCorrection(r.value, named[0].raw.Value)
	}
	if err != nil {
		return err
	}
	// The last comes first: discarding the first of a key lets the next go on, which may be one to discard too.
	slices.SortFunc(named, func(a, b parkedMessage) int { return cmp.Compare(b.seq, a.seq) })
	for _, m := range named {
		switch {
		case r.discard:
			err = s.store.Discard(ctx, m.seq)
		case r.value != nil:
			err = s.store.RetryWith(ctx, m.seq, r.value)
		default:
			err = s.store.Retry(ctx, m.seq)
		}
		if errors.Is(err, sqldedup.ErrNotParked) {
			return fmt.Errorf("message %s has just been applied, or discarded by someone else: see what is left with onceward parked list", m.Ref)
		} else if err != nil {
			return err
		}
		done(m.Ref, m.ID)
	}
	return nil
}

// checkCorrection refuses a value that an editor or a shell has saved in another encoding.
func checkCorrection(value, former []byte) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(value, []byte(mark)) && !bytes.HasPrefix(former, []byte(mark)) {
			return errors.New("--value-file begins with a byte order mark, and the message's value does not: save it as UTF-8 without one")
		}
	}
	return nil
}

// retryAll leaves the messages that were parked because they might be copies: a retry vouches that they are not.
func (s sqlParking) retryAll(ctx context.Context, done func(ref, id string)) error {
	doubtful, first := 0, int64(0)
	for p, err := range s.store.Parked(ctx) {
		switch {
		case err != nil:
			return err
		case !p.Permanent && !p.Blocker:
			continue
		case p.MayBeCopy:
			doubtful, first = doubtful+1, cmp.Or(first, p.Seq)
			continue
		}
		if err := s.store.Retry(ctx, p.Seq); err == nil {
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
