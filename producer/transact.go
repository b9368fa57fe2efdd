package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/wake"
)

// Transact runs fn in a transaction. If fn returns nil and every call on tx has
// worked, it commits: readers of committed messages get all that fn sent, and
// the offsets that it committed take effect. Otherwise, or if fn panics, it
// aborts, and they get nothing. fn runs once at most, in the caller's goroutine.
//
// An error that wraps ErrOutcomeUnknown means that the commit was under way and
// may take effect, now or later; the Producer goes on trying. Any other error
// means that it never will. After either the next call may work, unless the
// error wraps ErrFenced.
//
// Transactions of one Producer take turns, so fn must not call Transact. The
// first fences every earlier producer with this Config.TransactionalID.
func (p *Producer) Transact(ctx context.Context, fn func(tx *Tx) error) (err error) {
	tx, err := p.begin(ctx)
	if err != nil {
		return fmt.Errorf("begin transaction %q: %w", p.config.TransactionalID, err)
	}
	defer context.AfterFunc(ctx, func() { tx.fail(whyEnded(ctx)) })()
	failure := errPanicked
	defer func() { err = tx.conclude(ctx, failure) }()
	failure = fn(tx)
	return nil
}

// Tx is a transaction in progress. It is safe for concurrent use until the
// function that got it returns. Any error from its methods or to its callbacks
// aborts the transaction, and so none wraps ErrOutcomeUnknown.
type Tx struct {
	p      *Producer
	ctx    context.Context // ends, with the cause, when the transaction fails or is over
	fail   context.CancelCauseFunc
	begun  chan error
	offers chan offsetsOffer
	wake   wake.Signal
	ended  chan struct{} // closed once outcome is set

	// outcome is the commit's error, or without a commit the abort's.
	outcome error

	// p.mu guards the rest.
	identity   identity
	protocol   protocol
	partitions []*partition
	unenrolled []*partition // each with a hold on it
	sealed     bool         // the function has returned
	committing bool         // no failure can stop it now
}

// Send is Producer.Send within the transaction.
func (tx *Tx) Send(ctx context.Context, msg kafka.Message) error {
	return tx.check(tx.p.send(ctx, tx, &msg))
}

// SendAsync is Producer.SendAsync within the transaction, which waits for the
// message and its callback before it commits. A message that done reports as
// stored is still aborted if the transaction is.
func (tx *Tx) SendAsync(ctx context.Context, msg kafka.Message, done func(stored kafka.Message, err error)) error {
	return tx.check(tx.p.sendAsync(ctx, tx, &msg, done))
}

func (tx *Tx) check(err error) error {
	if err != nil {
		tx.fail(err)
	}
	return err
}

// failure says why the transaction takes nothing more, or returns nil.
func (tx *Tx) failure() error {
	if cause := context.Cause(tx.ctx); cause != nil {
		return fmt.Errorf("the transaction is over: %w", cause)
	}
	return nil
}

// lookUp is that of the Producer, but waits no longer than the transaction lasts.
func (tx *Tx) lookUp(ctx context.Context, name string) (*topic, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(tx.ctx, cancel)()
	t, err := tx.p.lookUp(ctx, name)
	if err != nil && tx.ctx.Err() != nil {
		err = tx.failure()
	}
	return t, err
}

// join lets part take a message of the transaction. It needs p.mu.
func (tx *Tx) join(part *partition) error {
	if tx.sealed {
		tx.fail(errTxReturned)
	}
	if err := tx.failure(); err != nil || part.joined {
		return err
	}
	part.joined, tx.partitions = true, append(tx.partitions, part)
	if part.identity != tx.identity {
		part.restart(tx.identity)
	}
	if tx.protocol == explicit {
		part.holds++
		tx.unenrolled = append(tx.unenrolled, part)
		tx.wake.Raise()
	}
	return nil
}

func (p *Producer) begin(ctx context.Context) (*Tx, error) {
	if p.session == nil {
		return nil, errors.New("Config.TransactionalID is empty")
	}
	if ctx.Err() != nil {
		return nil, whyEnded(ctx)
	}
	select {
	case p.session.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("the one before has not ended: %w", whyEnded(ctx))
	case <-p.accepting.Done():
		return nil, ErrClosed
	}
	tx := &Tx{p: p, begun: make(chan error, 1), offers: make(chan offsetsOffer), wake: wake.NewSignal(), ended: make(chan struct{})}
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		<-p.session.turn
		return nil, ErrClosed
	}
	tx.ctx, tx.fail = context.WithCancelCause(context.Background())
	p.tx = tx
	p.owed++
	p.network.Go(tx.drive)
	p.mu.Unlock()

	select {
	case err := <-tx.begun:
		return tx, err
	case <-ctx.Done():
		err := fmt.Errorf("the coordinator has given no epoch yet: %w", whyEnded(ctx))
		return nil, tx.check(err)
	}
}

// conclude takes the function's result, and returns that of Transact.
func (tx *Tx) conclude(ctx context.Context, failure error) error {
	if failure == nil && ctx.Err() != nil {
		failure = whyEnded(ctx)
	}
	if failure != nil {
		tx.fail(failure)
	}
	tx.p.mu.Lock()
	tx.sealed = true
	tx.p.mu.Unlock()
	tx.wake.Raise()

	<-tx.ctx.Done()
	tx.p.mu.Lock()
	committing := tx.committing
	tx.p.mu.Unlock()
	if committing {
		return tx.awaitCommit(ctx)
	}
	if failure == nil {
		failure = context.Cause(tx.ctx)
	}
	return tx.awaitAbort(ctx, failure)
}

func (tx *Tx) awaitCommit(ctx context.Context) error {
	var err error
	select {
	case <-tx.ended:
		err = tx.outcome
	case <-ctx.Done():
		err = outcomeUnknown(fmt.Errorf("commit: %w", whyEnded(ctx)))
	}
	if err != nil {
		return fmt.Errorf("transaction %q: %w", tx.p.config.TransactionalID, err)
	}
	return nil
}

// awaitAbort waits only to learn of fencing: what is never committed is aborted in the end.
func (tx *Tx) awaitAbort(ctx context.Context, cause error) error {
	select {
	case <-tx.ended:
		cause = withFencing(cause, tx.outcome)
	case <-ctx.Done():
	case <-time.After(tx.p.config.RequestTimeout):
	}
	return fmt.Errorf("transaction %q is aborted: %w", tx.p.config.TransactionalID, cause)
}

// withFencing adds ErrFenced to cause if the abort that followed it found that.
func withFencing(cause, abortErr error) error {
	if errors.Is(abortErr, ErrFenced) && !errors.Is(cause, ErrFenced) {
		return fmt.Errorf("%w; %w", cause, ErrFenced)
	}
	return cause
}
