package sqldedup

import (
	"context"
	"maps"
	"slices"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

// commitRun is the commitFunc for messages that come from a consumer.
func (h *handler) commitRun(ctx context.Context, entries []*entry) (span, error) {
	return h.commitBy(ctx, h.live, entries)
}

// commitBy is commitRun at the pace of c. An entry that needs a call is only announced.
func (h *handler) commitBy(ctx context.Context, c *courier, entries []*entry) (span, error) {
	s := h.store
	var (
		parked   map[keyHash]bool
		verdicts []verdict
	)
	// A key parked after this read shows in the claims, and the horizons are read again.
	if s.dialect.readsBind {
		var err error
		if parked, err = s.survey(ctx, s.db, entries); err != nil {
			return span{}, err
		}
	}
	got, err := c.transactPrefix(ctx, entries, func(t *transaction, entries []*entry) (span, error) {
		earlier, err := t.claim(ctx, entries)
		if err == nil && !s.dialect.readsBind {
			parked, err = s.survey(ctx, t.direct.tx, entries)
		}
		if err != nil {
			return span{}, err
		}
		verdicts = plan(entries, earlier, maps.Clone(parked))
		if h.needsCall(entries[0]) {
			if err := t.judgeCalls(ctx, entries, verdicts); err != nil {
				return span{}, err
			}
		}
		return c.carryOut(ctx, t, entries, verdicts)
	})
	if err != nil {
		return got, err
	}
	s.observeWithheld(ctx, entries[:got.end], verdicts)
	for _, e := range pick(entries[:got.end], verdicts, toCall) {
		e.announced = true
	}
	for _, e := range pick(entries[:got.end], verdicts, isConflict) {
		s.logAbout(ctx, e, "message conflicts with an earlier one and is not applied", dedup.ErrConflict)
	}
	if slices.Contains(verdicts, toPark) {
		h.nudge()
	}
	return got, nil
}

// survey marks those of entries that have expired, and returns their parkedKeys.
func (s *Store) survey(ctx context.Context, db sqlrow.Querier, entries []*entry) (map[keyHash]bool, error) {
	if _, err := s.expire(ctx, db, entries, ""); err != nil {
		return nil, err
	}
	return s.parkedKeys(ctx, db, entries)
}

// carryOut acts on the verdicts for a prefix of entries, and gives back the claims of the rest.
func (c *courier) carryOut(ctx context.Context, t *transaction, entries []*entry, verdicts []verdict) (span, error) {
	for i, e := range entries {
		if verdicts[i] != toPark {
			continue
		}
		if err := c.store.checkParkable(e.message); err != nil {
			return span{i, i + 1}, &fault{cause: err}
		}
	}

	done := len(entries)
	if fresh := pick(entries, verdicts, toApply); len(fresh) == 0 {
		c.pacer.skim(len(entries))
	} else {
		got, err := c.applyGuarded(ctx, t, fresh[:min(len(fresh), c.pacer.mostFresh())])
		if err != nil {
			return span{slices.Index(entries, fresh[got.start]), slices.Index(entries, fresh[got.end-1]) + 1}, err
		}
		if got.end < len(fresh) {
			done = slices.Index(entries, fresh[got.end])
			unused := slices.Concat(fresh[got.end:], pick(entries[done:], verdicts[done:], toPark))
			if err := t.dropClaims(ctx, unused); err != nil {
				return span{}, err
			}
		}
	}

	if c.store.dialect.readsBind {
		if err := t.checkHorizons(ctx, entries[:done]); err != nil {
			return span{}, err
		}
	}
	t.stats = tally(verdicts[:done])
	if err := t.keepConflicts(ctx, pick(entries[:done], verdicts, isConflict)); err != nil {
		return span{}, err
	}
	parking := pick(entries[:done], verdicts, toPark)
	if len(parking) > 0 {
		t.witness = &parking[0].key
	}
	return span{0, done}, t.park(ctx, parking)
}
