package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

// linesAhead is how many lines are read ahead of the producer.
const linesAhead = 16

// delivery sends lines, and keeps the account from which it can say what became of each.
type delivery struct {
	producer *producer.Producer
	topic    string
	patience time.Duration

	mu                   sync.Mutex
	sent, stored, failed int
	inDoubt              int       // of the failed
	silentSince          time.Time // of the last result, or of the send that ended an idle spell
	cause                error     // of the first failure
	// resume is the lowest line that is not known to be stored, and before the count of messages ahead of it.
	resume, before int
}

// run closes the producer. When ctx ends it takes no more lines, and still waits for those that it has taken.
func (d *delivery) run(ctx context.Context, lines iter.Seq[inputLine]) error {
	sending, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer giveUp(nil)
	watching.Go(func() { d.watch(sending, giveUp) })

	// Nothing can interrupt a read of standard input, so nothing waits for this goroutine.
	ahead := make(chan inputLine, linesAhead)
	go func() {
		defer close(ahead)
		for line := range lines {
			select {
			case ahead <- line:
			case <-sending.Done():
				return
			}
		}
	}()
	for next, more := 1, true; more; {
		line := inputLine{number: next}
		select {
		case line, more = <-ahead:
		case <-sending.Done():
			line.err = context.Cause(sending)
		case <-ctx.Done():
		}
		if ctx.Err() != nil { // also at the end of the input, which the same signal may have cut short
			line, more = inputLine{number: max(next, line.number), err: errors.New("stopped by a signal")}, true
		}
		more, next = more && d.send(sending, giveUp, line), line.number+1
	}
	// Each failure has been counted by its callback.
	_ = d.producer.Flush(sending)
	_ = d.producer.Close()
	return d.outcome()
}

// send reports whether to go on.
func (d *delivery) send(ctx context.Context, giveUp context.CancelCauseFunc, line inputLine) bool {
	d.mu.Lock()
	index := d.sent
	if d.sent++; index == d.stored+d.failed {
		d.silentSince = time.Now()
	}
	d.mu.Unlock()
	err := line.err
	if err == nil {
		line.message.Topic = d.topic
		number := line.number
		err = d.producer.SendAsync(ctx, line.message, func(_ kafka.Message, err error) {
			if d.settle(ctx, number, index, err); err != nil {
				giveUp(err) // so that no later message of its key is stored
			}
		})
	}
	if err != nil {
		d.settle(ctx, line.number, index, err)
	}
	return err == nil
}

func (d *delivery) settle(ctx context.Context, line, index int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.silentSince = time.Now(); err == nil {
		d.stored++
		return
	}
	if d.failed++; errors.Is(err, producer.ErrOutcomeUnknown) {
		d.inDoubt++
	}
	// A line that was never sent is a lesser matter than an earlier one that the cluster refused.
	if d.resume == 0 || line < d.resume {
		if d.resume, d.before = line, index; ctx.Err() == nil {
			d.cause = fmt.Errorf("line %d: %w", line, err)
		}
	}
	if d.cause == nil {
		d.cause = context.Cause(ctx)
	}
}

// watch gives up once messages have waited for d.patience and none has had a result.
func (d *delivery) watch(ctx context.Context, giveUp context.CancelCauseFunc) {
	ticker := time.NewTicker(max(d.patience/10, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		d.mu.Lock()
		stalled := d.sent > d.stored+d.failed && time.Since(d.silentSince) > d.patience
		d.mu.Unlock()
		if stalled {
			giveUp(fmt.Errorf("the cluster has stored nothing for %v", d.patience))
		}
	}
}

func (d *delivery) status() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return fmt.Sprintf("stored %s, waiting for %d", counted(d.stored, "message"), d.sent-d.stored-d.failed)
}

func (d *delivery) outcome() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch later := d.stored - d.before; {
	case d.failed == 0:
		return nil
	case later+d.inDoubt > 0:
		return fmt.Errorf("%w\nAll before line %d is stored (%s). From there on %d are stored and %d may be, so --from-line %[2]d can send those twice, which only their ids make harmless",
			d.cause, d.resume, counted(d.before, "message"), later, d.inDoubt)
	}
	return fmt.Errorf("%w\nAll before line %d is stored (%s), and nothing from there on. Go on with --from-line %[2]d", d.cause, d.resume, counted(d.before, "message"))
}
