package producer

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// drive does all of a transaction's business with coordinators, and has the
// session's turn until that is done. So a transaction ends properly although
// its function is stuck or its caller has gone.
func (tx *Tx) drive() {
	p, s := tx.p, tx.p.session
	defer tx.release()
	err := s.prepare(tx.ctx)
	p.mu.Lock()
	tx.identity, tx.protocol = s.identity, s.protocol
	p.mu.Unlock()
	if tx.begun <- tx.check(err); err != nil {
		return
	}

	limit := p.config.TransactionTimeout
	if s.protocol == explicit {
		// There Kafka fences a producer whose transaction it has to abort, so we must be first.
		limit -= limit / 10
	}
	defer time.AfterFunc(limit, func() { tx.fail(fmt.Errorf("%w after %v", ErrTransactionTimeout, limit)) }).Stop()
	tx.serve()
	switch commit := tx.decide(); {
	case !commit:
		tx.outcome = s.abort(p.running)
	case s.open:
		if err := s.commit(p.running); err != nil {
			tx.outcome = withFencing(err, s.abort(p.running))
		}
	}
}

// serve enrols partitions and commits offsets until the transaction fails or
// its function has returned.
func (tx *Tx) serve() {
	for sealed := false; !sealed && tx.ctx.Err() == nil; {
		select {
		case <-tx.ctx.Done():
		case offer := <-tx.offers:
			offer.result <- tx.check(tx.p.session.commitOffsets(tx.ctx, offer.request))
		case <-tx.wake:
			sealed = tx.enrol()
		}
	}
}

// enrol reports whether the partitions that it enrolled were the last.
func (tx *Tx) enrol() (sealed bool) {
	p := tx.p
	p.mu.Lock()
	parts, sealed := tx.unenrolled, tx.sealed
	p.mu.Unlock()
	if len(parts) == 0 || tx.check(p.session.enrol(tx.ctx, parts)) != nil {
		return sealed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	tx.unenrolled = tx.unenrolled[len(parts):]
	for _, part := range parts {
		part.holds--
		p.schedule(part)
	}
	return sealed
}

// decide reports whether to commit, once no message is on its way any more: one
// that arrived after the end could begin a transaction that nobody ends.
func (tx *Tx) decide() (commit bool) {
	p := tx.p
	p.mu.Lock()
	defer p.mu.Unlock()
	drained := func() bool {
		return p.reports.ran == p.reports.queued &&
			!slices.ContainsFunc(tx.partitions, func(part *partition) bool { return len(part.queue) > 0 })
	}
	p.await(tx.ctx, drained)
	p.session.open = p.session.open || len(tx.partitions) > 0
	// Failures race with this, and the first cause decides.
	decided := errors.New("its function has returned")
	tx.fail(decided)
	cause := tx.failure()
	if tx.committing = errors.Is(cause, decided); tx.committing {
		return true
	}
	for _, part := range tx.partitions {
		part.abort(part.explain(cause))
		p.settle(part)
	}
	p.await(p.running, drained)
	return false
}

func (tx *Tx) release() {
	p := tx.p
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, part := range tx.unenrolled {
		part.holds--
	}
	for _, part := range tx.partitions {
		part.joined = false
	}
	p.tx = nil
	p.owed--
	p.progress.Broadcast()
	close(tx.ended)
	<-p.session.turn
}
