package deduptest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/segmentio/kafka-go"
)

// trial is one run of the messages through a fresh Service.
type trial struct {
	ctx context.Context
	// abandon ends the trial for a fault of the set-up.
	abandon  context.CancelCauseFunc
	service  Service
	messages []kafka.Message
	counters counters
	running  sync.WaitGroup

	mu    sync.Mutex
	story string
	notes []string
}

// ending is what a trial came to.
type ending struct {
	before, after []string
	// story tells of the fault. It is empty if none happened.
	story string
	// notes are events that may explain a state.
	notes []string
	stuck error
}

// against says how e differs from clean, or nothing if it does not.
func (e ending) against(clean ending) []string {
	lines := compare(clean.after, e.after)
	if e.stuck != nil {
		lines = append(lines, "stuck:   "+e.stuck.Error())
	}
	for _, note := range e.notes {
		if len(lines) > 0 && !slices.Contains(clean.notes, note) {
			lines = append(lines, note)
		}
	}
	return lines
}

func (k *kit) run(ctx context.Context, play func(*trial) error) (e ending, err error) {
	if err := ctx.Err(); err != nil {
		return e, err
	}
	t := &trial{messages: k.messages}
	t.ctx, t.abandon = context.WithCancelCause(ctx)
	t.counters.note = t.note
	defer t.abandon(nil)
	if t.service, err = k.setUp(t.ctx); err != nil {
		return e, fmt.Errorf("setUp: %w", err)
	}
	defer func() {
		if t.abandon(nil); t.service.Close == nil {
			return
		}
		if closing := t.service.Close(); closing != nil {
			err = errors.Join(err, fmt.Errorf("Service.Close: %w", closing))
		}
	}()
	if err := t.vet(); err != nil {
		return e, err
	}
	if e.before, err = t.state(t.ctx); err != nil {
		return e, err
	}
	err = play(t)
	t.running.Wait()
	if stuck, is := errors.AsType[stuckError](err); is {
		e.stuck, err = stuck, nil
	}
	if err != nil {
		return e, err
	}
	t.abandon(nil) // a stuck handler may hold a connection that State needs
	e.after, err = t.state(ctx)

	t.mu.Lock()
	defer t.mu.Unlock()
	e.story, e.notes = t.story, t.notes
	return e, err
}

func (t *trial) vet() error {
	if t.service.Start == nil || t.service.State == nil {
		return errors.New("the Service needs a Start and a State")
	}
	for i, m := range t.messages {
		if id, err := idOf(m, t.service.MessageID); id == "" {
			return errors.Join(fmt.Errorf("%w: messages[%d] has no id: use producer.WithID, or set Service.MessageID", ErrUnproven, i), err)
		}
	}
	return nil
}

// start begins a process, which strike may hit. If that fails, so does all that follows in the trial.
func (t *trial) start(strike fault) *process {
	p := &process{trial: t, fault: strike}
	p.ctx, p.kill = context.WithCancelCause(t.ctx)
	handler, err := t.service.Start(p.ctx)
	if err == nil && handler == nil {
		err = errors.New("it returned no handler")
	}
	if err != nil {
		t.abandon(fmt.Errorf("Service.Start: %w", err))
	}
	p.feeder = newFeeder(handler, t.service.MessageID, 0)
	return p
}

func (t *trial) tell(story string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.story = story
}

func (t *trial) note(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.notes, event) {
		t.notes = append(t.notes, event)
	}
}

func (t *trial) idOf(m kafka.Message) string {
	id, _ := idOf(m, t.service.MessageID) // vet has seen to it that there is one
	return id
}

// name is what a report calls a run.
func (t *trial) name(run []kafka.Message) string {
	if len(run) == 1 {
		return fmt.Sprintf("%q", t.idOf(run[0]))
	}
	return fmt.Sprintf("the run from %q to %q", t.idOf(run[0]), t.idOf(run[len(run)-1]))
}
