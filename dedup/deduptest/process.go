package deduptest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/internal/crashpoint"
	"github.com/onceward/onceward/internal/retry"
)

const (
	// maxFailures in a row, or one call that takes callPatience, make a message stuck.
	maxFailures  = 10
	callPatience = 30 * time.Second
)

var errCrashed = errors.New("the process has crashed")

// stuckError means that a consumer would never get past a message.
type stuckError struct{ error }

// fault may strike a process at a place. Its result is that of a crashpoint.Hook.
type fault func(*process, place) (fail bool)

// process stands for one run of the user's program, as a member of the group.
type process struct {
	trial  *trial
	feeder *feeder
	fault  fault
	ctx    context.Context
	kill   context.CancelCauseFunc
	// committed is how many messages of its log it has finished.
	committed int
	// revoked ends consume after the run that is in progress.
	revoked atomic.Bool
}

// crash ends the calling goroutine, and each other that the process goes on to use
// its store from. Unlike a panic, that cannot be recovered from, and unlike a halt it
// runs the deferred calls, which let go of what a dead process would not hold.
func (p *process) crash() {
	p.kill(errCrashed)
	runtime.Goexit()
}

// consume works through log, in runs of at most size.
func (p *process) consume(log []kafka.Message, size int) error {
	pause := retry.New(time.Millisecond, 50*time.Millisecond)
	p.committed = 0
	for failures := 0; p.committed < len(log) && !p.revoked.Load(); {
		got, err := p.handle(log[p.committed:min(len(log), p.committed+size)])
		if err != nil {
			return err
		}
		if consumer.IsPermanent(got.failure) && errors.Is(got.failure, consumer.ErrCannotPark) {
			got.taken++ // as a dead letter
		}
		if p.committed += got.taken; got.taken > 0 {
			if failures = 0; consumer.IsPermanent(got.failure) {
				p.trial.note(fmt.Sprintf("%s was given up: %s", p.trial.name(log[p.committed-1:p.committed]), firstLine(got.failure)))
			}
			continue
		}
		if failures++; failures == maxFailures {
			return stuckError{fmt.Errorf("%s failed %d times in a row: %w", p.trial.name(log[p.committed:][:1]), failures, got.failure)}
		}
		if pause.Wait(p.ctx) != nil {
			return context.Cause(p.ctx)
		}
	}
	return nil
}

// handle feeds run to the handler in a goroutine that a crash can end.
func (p *process) handle(run []kafka.Message) (fed, error) {
	if p.ctx.Err() != nil {
		return fed{}, context.Cause(p.ctx)
	}
	var (
		got                 fed
		returned            bool
		statements, commits atomic.Int64
		ended               = make(chan struct{})
		name                = p.trial.name(run)
	)
	ctx := crashpoint.With(p.ctx, func(point crashpoint.Point) bool {
		if errors.Is(context.Cause(p.ctx), errCrashed) {
			p.crash()
		}
		at := place{Point: point, messages: name}
		switch point.Kind {
		case crashpoint.Begin:
			p.trial.counters.watch(p.ctx, point.DB, point.SQLite)
		case crashpoint.Statement:
			at.number = statements.Add(1)
		case crashpoint.Commit:
			at.number = commits.Add(1)
		case crashpoint.Committed:
			at.number = commits.Load()
		}
		return p.fault != nil && p.fault(p, at)
	})
	go func() {
		defer close(ended)
		got, returned = p.feeder.feed(ctx, run), true
	}()
	select {
	case <-ended:
	case <-p.trial.ctx.Done():
		return fed{}, context.Cause(p.trial.ctx)
	case <-time.After(callPatience):
		return fed{}, stuckError{fmt.Errorf("the handler did not return from %s within %v; "+
			"a statement outside its transaction may be waiting for that transaction", name, callPatience)}
	}
	if !returned && p.ctx.Err() == nil {
		return fed{}, fmt.Errorf("the handler ended its goroutine at %s, as t.Fatal does", name)
	}
	return got, context.Cause(p.ctx)
}

// place is a crash point as a user would know it.
type place struct {
	crashpoint.Point
	// messages names those of the run, and number counts its statements, or its commits.
	messages string
	number   int64
}

// step names the statement or the commit.
func (p place) step() string {
	switch {
	case p.Kind == crashpoint.Statement:
		return fmt.Sprintf("statement %d of %s (%s)", p.number, p.messages, shorten(strings.Join(strings.Fields(p.Query), " "), 60))
	case p.number > 1:
		return fmt.Sprintf("commit %d of %s", p.number, p.messages)
	}
	return "the commit of " + p.messages
}

func (p place) String() string {
	switch p.Kind {
	case crashpoint.Begin:
		return "before a transaction for " + p.messages
	case crashpoint.Call:
		return "just before the call for " + p.messages
	case crashpoint.Called:
		return "just after the call for " + p.messages
	case crashpoint.Committed:
		return "just after " + p.step()
	}
	return "just before " + p.step()
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
