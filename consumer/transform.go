package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/internal/handling"
	"github.com/onceward/onceward/producer"
)

const (
	// A transaction takes on no further message after this many, or this long.
	transactionMessages = 1000
	transactionTime     = 100 * time.Millisecond
)

// Transform calls f for each message, in a transaction of p that also commits the
// message's offset. So what f sends through tx reaches readers of committed
// messages exactly once. p needs a Config.TransactionalID of this process's own.
//
// Messages that are waiting share a transaction, and f gets them one at a time,
// each partition's in log order. If f fails or the partition is lost, the
// transaction aborts and all its messages come again: only what goes through tx
// happens once. f must not call tx.CommitOffsets. Use tx.SendAsync for speed.
//
// Retries, dead letters (sent in a transaction too), draining and the result are
// as for Run, and Transform also ends if p is fenced or closed. Config.Ordering
// and Config.Workers do not apply. The consumer makes no commit outside a
// transaction, and stops work for every rebalance.
func (c *Consumer) Transform(ctx context.Context, p *producer.Producer, f func(ctx context.Context, tx *producer.Tx, m *Message) error) error {
	if p == nil || f == nil {
		return errors.New("the producer or the function is nil")
	}
	if c.telemetry != nil {
		f = c.observedTransform(f)
	}
	return c.run(ctx, &transformer{consumer: c, producer: p, f: f, turn: make(chan struct{}, 1)}, true)
}

// transformer is the Handler behind Transform.
type transformer struct {
	consumer *Consumer
	producer *producer.Producer
	f        transformFunc
	// turn is held from before a transaction until its outcome is in the claims,
	// so that the next never starts from older offsets.
	turn chan struct{}
}

func (*transformer) Pace() Pace { return Pace{MaxRun: transactionMessages, Workers: 1} }

func (t *transformer) Handle(ctx context.Context, run []*Message) []error {
	var done int
	var culprit *Message
	err := t.transact(ctx, func(tx *producer.Tx) ([]*Message, error) {
		for begun := time.Now(); done < len(run) && (done == 0 || time.Since(begun) < transactionTime); done++ {
			if err := handling.Guard(func() error { return t.f(ctx, tx, run[done]) }); err != nil {
				culprit = run[done]
				return nil, err
			}
		}
		return run[:done], nil
	})
	results := slices.Repeat([]error{ErrNotReached}, len(run))
	switch _, blameless := RetryDelay(err); {
	case err == nil:
		clear(results[:done])
	case len(run) == 1, culprit == nil && blameless:
		results[0] = err
	case culprit != nil:
		// Those before it get a transaction without it, and then it fails on its own account.
		culprit.troubled().alone = true
	default: // a send failed after f had returned, and any of them may have made it
		for _, m := range run[:done] {
			m.troubled().alone = true
		}
	}
	return results
}

func (t *transformer) Park(ctx context.Context, m *Message, cause error) error {
	letters := t.consumer.deadLetters
	if letters == nil || !IsPermanent(cause) {
		return ErrCannotPark
	}
	return t.transact(ctx, func(tx *producer.Tx) ([]*Message, error) {
		return []*Message{m}, tx.Send(ctx, letters.letter(m, cause))
	})
}

// Maintain commits offsets that have moved without a message, as over the marker
// that ends a partition. It starts with an empty transaction, which aborts what a
// predecessor left open: the group gives out no offsets while that has some pending.
func (t *transformer) Maintain(ctx context.Context, _ []string) error {
	c := t.consumer
	ticker := time.NewTicker(transactionTime)
	defer ticker.Stop()
	nothing := func(*producer.Tx) ([]*Message, error) { return nil, nil }
	for due := true; ; {
		if due {
			if err := t.transact(ctx, nothing); err != nil && ctx.Err() == nil {
				c.config.Logger.Debug("cannot commit offsets yet", "error", err)
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		c.mu.Lock()
		due = len(c.claimsWhere((*claim).movedIdly)) > 0 && c.mayStart()
		c.mu.Unlock()
	}
}

func (cl *claim) movedIdly() bool { return !cl.stopped && cl.progress.Version() > cl.storedVersion }

// transact runs work in a transaction, with the offsets that follow the messages
// which it returns. These must be the oldest of their partitions, in order. An
// error that is no message's fault comes as RetryAfter.
func (t *transformer) transact(ctx context.Context, work func(*producer.Tx) ([]*Message, error)) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return RetryAfter(0, ctx.Err())
	}
	c := t.consumer
	var begun bool
	var messages []*Message
	var staged map[*claim]progress.Checkpoint
	err := t.producer.Transact(ctx, func(tx *producer.Tx) (err error) {
		begun = true
		if messages, err = work(tx); err != nil {
			return err
		}
		var offsets producer.GroupOffsets
		if offsets, staged, err = c.stage(messages); err != nil || len(staged) == 0 {
			return err
		}
		if err := tx.CommitOffsets(ctx, offsets); err != nil {
			return err
		}
		// From here on whoever gets the partitions waits for this transaction's
		// outcome. One that got them before did not, though the generation may be the same.
		c.mu.Lock()
		defer c.mu.Unlock()
		for cl := range staged {
			if cl.revoked {
				return ErrRevoked
			}
		}
		return nil
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.noteTransaction(messages, staged)
		return nil
	case errors.Is(err, producer.ErrOutcomeUnknown) && len(messages) > 0:
		// Only the group's offsets can tell whether the messages are to come again.
		for cl := range staged {
			c.revoke(cl)
		}
		c.member.Rejoin()
	}
	switch {
	case errors.Is(err, producer.ErrFenced), errors.Is(err, producer.ErrClosed), errors.Is(err, kafka.GroupAuthorizationFailed),
		!begun && ctx.Err() == nil && !errors.Is(err, producer.ErrTransactionTimeout):
		c.delivery.(*runner).shift.fail(err)
	case !begun, errors.Is(err, producer.ErrOutcomeUnknown), errors.Is(err, producer.ErrTransactionTimeout), errors.Is(err, ErrRevoked),
		errors.Is(err, kafka.InvalidTransactionState), errors.Is(err, kafka.InvalidProducerEpoch), // the coordinator has aborted it
		errors.Is(err, kafka.IllegalGeneration), errors.Is(err, kafka.UnknownMemberId), errors.Is(err, kafka.FencedInstanceID):
	default:
		return err
	}
	return RetryAfter(0, err)
}

// stage returns what the group is to store once messages are finished.
func (c *Consumer) stage(messages []*Message) (producer.GroupOffsets, map[*claim]progress.Checkpoint, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	staged := map[*claim]progress.Checkpoint{}
	for _, cl := range c.claimsWhere((*claim).movedIdly) {
		staged[cl] = cl.progress.Checkpoint()
	}
	for i, m := range messages {
		if m.claim.revoked {
			return producer.GroupOffsets{}, nil, blame(m, ErrRevoked)
		}
		if i+1 == len(messages) || messages[i+1].claim != m.claim {
			staged[m.claim] = m.claim.progress.CheckpointAfter(m.ticket)
		}
	}
	offsets := producer.GroupOffsets{
		GroupID: c.config.GroupID, InstanceID: c.config.InstanceID, MemberID: c.identity.MemberID, Generation: c.identity.Generation,
	}
	for cl, to := range staged {
		offsets.Offsets = append(offsets.Offsets, producer.Offset{
			Topic: cl.partition.Topic, Partition: int(cl.partition.Number), Offset: to.Offset, LeaderEpoch: to.Epoch, Metadata: to.Metadata,
		})
	}
	return offsets, staged, nil
}

// noteTransaction brings the claims up to a transaction that has committed. c.mu must be held.
func (c *Consumer) noteTransaction(messages []*Message, staged map[*claim]progress.Checkpoint) {
	for _, m := range messages {
		m.claim.finish(m)
	}
	for cl, to := range staged {
		if cl.storedOffset = to.Offset; cl.progress.Offset() == to.Offset {
			cl.storedVersion = cl.progress.Version()
		}
	}
}
