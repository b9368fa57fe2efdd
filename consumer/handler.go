package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/handling"
	"github.com/onceward/onceward/internal/telemetry"
)

// Handler is what Run feeds. Most programs use HandlerFunc or a store's
// handler. To add logging or the like, wrap the function that you give those.
//
// You may implement it, so it will never gain a method. A struct that embeds a
// Handler keeps the methods that it does not replace, and their spans.
type Handler interface {
	// Handle works through a run of messages, which may mix keys, partitions
	// and topics. Those of one key are in log order, and no other call has that
	// key meanwhile. It returns nil if all succeeded, and else one result for
	// each message. Once a message fails, the later ones of its key must have
	// no effect and get ErrNotReached. (Under Unordered, a key's messages come in
	// any order and to any number of calls.)
	Handle(ctx context.Context, run []*Message) []error

	// Pace is asked before each run is made up, under the Consumer's lock. It must
	// not block, nor call the Consumer.
	Pace() Pace

	// Park takes over a message that keeps failing, so that the offset can move
	// on. From then on Handle must queue the later messages of its key behind
	// it. If cause is permanent the message waits for a person; otherwise the
	// handler goes on retrying it. ErrCannotPark declines; after any other
	// error Park is called again.
	Park(ctx context.Context, m *Message, cause error) error

	// Maintain does the handler's own work, such as retrying parked messages.
	// topics are the consumer's: messages of other topics are not this handler's
	// to retry. Run calls it once and ends ctx when it stops. An error stops Run;
	// nil may come at any time, and at once if there is no such work.
	Maintain(ctx context.Context, topics []string) error
}

// Pace is how a Handler wants to be fed at present.
type Pace struct {
	// MaxRun is the most messages for one call of Handle; 0 means 1. No call waits to be filled.
	MaxRun int
	// MinRun, unless 0, is a hint: a backlog that cannot fill the runs of all Workers is spread
	// among them, in runs of at least this many. One key's messages are not parted for that.
	MinRun int
	// Workers is the most calls of Handle at once. Config.Workers caps it, or 256
	// if that is not set. 0 leaves the choice to Config.Workers, or else means 64.
	Workers int
}

var (
	// ErrNotReached is a Handler's result for a message that it did not get to.
	// The message comes again, without a wait or an attempt of its own.
	ErrNotReached = errors.New("message was not reached")
	// ErrCannotPark is returned by the Park method of a Handler that keeps no messages.
	ErrCannotPark = errors.New("handler cannot park messages")
)

// HandlerFunc handles one message at a time. Returning nil commits it.
type HandlerFunc func(ctx context.Context, m *Message) error

// Handle calls f for each message up to the first that fails. Under Run, each
// call is traced as by Consumer.Trace.
func (f HandlerFunc) Handle(ctx context.Context, run []*Message) []error {
	return f.traced(telemetry.From(ctx)).each(ctx, run)
}

func (f HandlerFunc) each(ctx context.Context, run []*Message) []error {
	for i, m := range run {
		if err := f(ctx, m); err != nil {
			results := make([]error, len(run))
			results[i] = err
			for j := i + 1; j < len(run); j++ {
				results[j] = ErrNotReached
			}
			return results
		}
	}
	return nil
}

// Pace asks for single messages.
func (HandlerFunc) Pace() Pace { return Pace{MaxRun: 1} }

// Park returns ErrCannotPark.
func (HandlerFunc) Park(context.Context, *Message, error) error { return ErrCannotPark }

// Maintain has nothing to do.
func (HandlerFunc) Maintain(context.Context, []string) error { return nil }

// Permanent marks err as one that no retry can cure. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return handling.PermanentError{Err: err}
}

// IsPermanent reports whether err wraps a result of Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(handling.PermanentError)) }

// RetryAfter asks for the message again after delay, without counting an
// attempt. A delay of 0 means the usual back-off. err may be nil.
func RetryAfter(delay time.Duration, err error) error {
	if err == nil {
		err = errors.New("the handler asked for a retry")
	}
	return handling.RetryAfterError{Err: err, Delay: delay}
}

// RetryDelay returns the delay given to RetryAfter, and whether err wraps such a result.
func RetryDelay(err error) (delay time.Duration, ok bool) {
	e, ok := errors.AsType[handling.RetryAfterError](err)
	return e.Delay, ok
}
