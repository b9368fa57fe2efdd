package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/admin"
)

// ErrTooOld means that a message's topic might delete it, going by its time, before anyone read it again.
var ErrTooOld = errors.New("the topic's retention may delete it unread")

// choose returns the waiting letters that d is about, by Source, or why d cannot be carried out in full.
func (t *Topic) choose(ctx context.Context, d Decision, resolved outcomes) (map[Source][]Ref, error) {
	unseen := map[Ref]bool{}
	for _, ref := range d.Refs {
		unseen[ref] = true
	}
	waiting, chosen := map[Source][]Ref{}, map[Source][]Ref{}
	retentions := map[string]time.Duration{}
	err := t.letters(ctx, resolved, func(l *Letter) error {
		named := unseen[l.Ref]
		delete(unseen, l.Ref)
		if l.outcome != Waiting {
			if named {
				return fmt.Errorf("letter %v was %s already", l.Ref, l.outcome)
			}
			return nil
		}
		source := l.source()
		if waiting[source] = append(waiting[source], l.Ref); !named && !d.All {
			return nil
		}
		if chosen[source] = nil; d.Outcome == Discarded {
			return nil
		}
		return t.checkReturn(ctx, l, d.Restamp, retentions)
	})
	if err != nil {
		return nil, err
	}
	for _, ref := range d.Refs {
		if unseen[ref] {
			return nil, fmt.Errorf("topic %q has no dead letter at %v", t.config.Topic, ref)
		}
	}
	for source := range chosen {
		chosen[source] = waiting[source]
	}
	return chosen, nil
}

// checkReturn makes sure that l's topic is there, and would keep the message for a tenth
// of its retention at least. retentions holds those that are known, with 0 for ever.
func (t *Topic) checkReturn(ctx context.Context, l *Letter, restamp bool, retentions map[string]time.Duration) error {
	m := &l.Message
	retention, known := retentions[m.Topic]
	if !known {
		ctx, cancel := context.WithTimeout(ctx, t.config.Timeout)
		defer cancel()
		settings, err := t.admin.TopicSettings(ctx, m.Topic)
		if err != nil {
			return fmt.Errorf("letter %v cannot go back: %w", l.Ref, err)
		}
		if settings["message.timestamp.type"].Value != "LogAppendTime" {
			retention = admin.Retention(settings)
		}
		retentions[m.Topic] = retention
	}
	if age := time.Since(m.Time); !restamp && !m.Time.IsZero() && retention > 0 && age > retention-retention/10 {
		return fmt.Errorf("the message of letter %v is %v old, and topic %q keeps messages for %v: %w",
			l.Ref, age.Round(time.Second), m.Topic, retention, ErrTooOld)
	}
	return nil
}
