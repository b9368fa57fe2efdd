package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/deadletter"
)

// letterParking is a dead-letter topic.
type letterParking struct {
	cmd          *cobra.Command
	topic        *deadletter.Topic
	stopProgress func()
}

func openLetterParking(cmd *cobra.Command, client *clientFlags, name string) (*letterParking, error) {
	brokers, dialer, err := client.resolve()
	if err != nil {
		return nil, err
	}
	topic, err := deadletter.Open(cmd.Context(), deadletter.Config{Brokers: brokers, Dialer: dialer, Topic: name, Timeout: client.timeout})
	if err != nil {
		return nil, err
	}
	return &letterParking{cmd, topic, startProgress(cmd.ErrOrStderr(), func() string {
		return fmt.Sprintf("%s: %d records read, %d letters resolved", name, topic.Read.Load(), topic.Resolved.Load())
	})}, nil
}

func (l *letterParking) close() {
	l.stopProgress()
	l.topic.Close()
}

func (*letterParking) canonical(text string) (string, error) {
	ref, err := deadletter.ParseRef(text)
	return ref.String(), err
}

func (l *letterParking) each(ctx context.Context, visit func(parkedMessage) error) error {
	err := l.topic.Waiting(ctx, func(letter *deadletter.Letter) error {
		return visit(parkedMessage{
			Ref: letter.Ref.String(), State: stateStuck, ID: letter.ID, Reason: letter.Reason, Group: letter.Group, Since: letter.SentAt.UTC(),
			Message: encodeMessage(letter.Message), raw: letter.Message,
		})
	})
	if l.stopProgress(); err == nil && l.topic.Foreign > 0 {
		fmt.Fprintf(l.cmd.ErrOrStderr(), "Messages in the topic that are no dead letters, and were passed over: %d\n", l.topic.Foreign)
	}
	return err
}

func (l *letterParking) resolve(ctx context.Context, r resolution, done func(ref, id string)) error {
	switch {
	case r.value != nil:
		return errors.New("--value-file is for a store: to every group that has applied it, a dead letter with other content would be a conflict. " +
			"Discard the letter, and send the correction as a new message")
	case r.all && r.restamp:
		return errors.New("with --restamp a store takes an old message for new, and applies it again if it has forgotten its id: " +
			"check each letter, and give its REF in place of --all")
	}
	decision := deadletter.Decision{Outcome: deadletter.Retried, All: r.all, Restamp: r.restamp}
	if r.discard {
		decision.Outcome = deadletter.Discarded
	}
	for _, text := range r.refs {
		ref, err := deadletter.ParseRef(text)
		if err != nil {
			return err
		}
		decision.Refs = append(decision.Refs, ref)
	}
	err := l.topic.Resolve(ctx, decision, func(ref deadletter.Ref, id string) { done(ref.String(), id) })
	if errors.Is(err, deadletter.ErrNeedsRestamp) {
		return fmt.Errorf("%w; make sure that it never took effect, and retry it with --restamp", err)
	}
	return err
}
