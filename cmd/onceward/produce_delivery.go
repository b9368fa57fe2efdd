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

// delivery sends lines until they end, one fails, or the cluster has been silent for patience.
type delivery struct {
	producer *producer.Producer
	topic    string
	wanted   lineSet
	patience time.Duration
	account

	turn     sync.Mutex // held while a line is being given to the producer
	closed   bool       // no more are given
	complete bool       // the input has ended, and all of it was given
}

// run closes the producer. When ctx ends it takes no more lines, and still waits for those that it has taken.
func (d *delivery) run(ctx context.Context, lines iter.Seq[inputLine]) error {
	waiting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() { d.watch(waiting, giveUp) })
	// The end of sending withdraws the messages that have not left. Those that have are awaited, so as not to be in doubt.
	sending, withdraw := context.WithCancel(waiting)
	defer withdraw()

	// Nothing can interrupt a read of standard input, so nothing waits for this goroutine.
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		for line := range lines {
			if !d.inTurn(ctx, func() bool { return d.send(sending, withdraw, line) }) {
				return
			}
		}
		d.inTurn(ctx, func() bool { d.complete = true; return true })
	}()
	select {
	case <-fed:
	case <-sending.Done():
	case <-ctx.Done():
	}
	d.turn.Lock()
	d.closed = true
	d.turn.Unlock()
	unread := d.wanted
	if d.complete {
		unread = nil
	} else if ctx.Err() != nil {
		d.blame(errors.New("stopped by a signal"))
	}
	// Each failure is counted by its callback.
	_ = d.producer.Flush(waiting)
	_ = d.producer.Close()
	giveUp()
	watching.Wait()
	return d.outcome(unread)
}

// inTurn takes a step unless the delivery is over, and reports whether to go on. After a
// signal not even the input's end counts, since the same signal may have cut that short.
func (d *delivery) inTurn(ctx context.Context, step func() bool) bool {
	d.turn.Lock()
	defer d.turn.Unlock()
	return !d.closed && ctx.Err() == nil && step()
}

// send reports whether to go on.
func (d *delivery) send(ctx context.Context, withdraw func(), line inputLine) bool {
	number, identified := line.number, hasID(line.message)
	if line.err != nil {
		d.blame(fmt.Errorf("line %d: %w", number, line.err))
		return false
	}
	done := func(_ kafka.Message, err error) {
		stopped := err != nil && ctx.Err() != nil // by a cause that is noted already
		if d.settle(number, identified, err) && !stopped {
			d.blame(fmt.Errorf("line %d: %w", number, err))
		}
		if err != nil {
			withdraw() // so that no later message of its key is stored
		}
	}
	d.take(number)
	line.message.Topic = d.topic
	err := d.producer.SendAsync(ctx, line.message, done)
	if err != nil {
		done(line.message, err)
	}
	return err == nil
}

func (d *delivery) watch(ctx context.Context, giveUp func()) {
	ticker := time.NewTicker(max(d.patience/10, time.Millisecond))
	defer ticker.Stop()
	for d.silence() <= d.patience {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
	d.blame(fmt.Errorf("the cluster has stored nothing for %v (--timeout)", d.patience))
	giveUp()
}
