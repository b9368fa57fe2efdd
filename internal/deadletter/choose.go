package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
)

// ErrNeedsRestamp means that a message cannot go back with its own time.
var ErrNeedsRestamp = errors.New("it cannot go back with its own time")

// task is one message to resolve, with all its letters that wait.
type task struct {
	letters []mark
	// These say where the message stood, and how many bytes it has.
	topic           string
	partition, size int
	offset          int64
	// room is the largest batch that its topic takes, once it is chosen for a retry.
	room   int
	chosen bool
}

// choose returns the messages that d is about, in the order in which they first stood, or why d
// cannot be carried out in full. The letters' own order may differ: those without a key go to any partition.
func (t *Topic) choose(ctx context.Context, d Decision, resolved outcomes) ([]*task, error) {
	unseen := map[Ref]bool{}
	for _, ref := range d.Refs {
		unseen[ref] = true
	}
	var chosen []*task
	waiting, listed, settings := map[Source]*task{}, map[Source]bool{}, map[string]map[string]admin.Setting{}
	err := t.letters(ctx, resolved, func(l *Letter) (err error) {
		named := unseen[l.Ref]
		delete(unseen, l.Ref)
		if l.outcome != Waiting {
			if named {
				return fmt.Errorf("letter %v was %s already", l.Ref, l.outcome)
			}
			return nil
		}
		m, source := &l.Message, l.source()
		letter := mark{ref: l.Ref, place: l.place, id: l.ID, repeat: listed[source]}
		listed[source] = true
		if d.Outcome == Retried { // one copy reaches every group, and so answers the letters of all
			source = SourceOf("", m)
		}
		if waiting[source] == nil {
			waiting[source] = &task{topic: m.Topic, partition: m.Partition, offset: m.Offset, size: sizeOf(m)}
		}
		next := waiting[source]
		if next.letters = append(next.letters, letter); next.chosen || !named && !d.All {
			return nil
		}
		if next.chosen, chosen = true, append(chosen, next); d.Outcome == Discarded {
			return nil
		}
		if settings[m.Topic] == nil {
			if settings[m.Topic], err = t.settingsOf(ctx, m.Topic); err != nil {
				return fmt.Errorf("letter %v cannot go back: %w", l.Ref, err)
			}
		}
		if next.room, _ = strconv.Atoi(settings[m.Topic]["max.message.bytes"].Value); d.Restamp {
			return nil
		}
		return checkTime(l, settings[m.Topic])
	})
	if err != nil {
		return nil, err
	}
	for _, ref := range d.Refs {
		if unseen[ref] {
			return nil, fmt.Errorf("topic %q has no dead letter at %v", t.config.Topic, ref)
		}
	}
	slices.SortStableFunc(chosen, func(a, b *task) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	return chosen, nil
}

// framingBytes is more than a batch, a record or a header takes besides its contents.
const framingBytes = 64

// sizeOf is no less than m takes in a batch of its own.
func sizeOf(m *kafka.Message) int {
	size := 2*framingBytes + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += framingBytes + len(h.Key) + len(h.Value)
	}
	return size
}

func (t *Topic) settingsOf(ctx context.Context, topic string) (map[string]admin.Setting, error) {
	ctx, cancel := context.WithTimeout(ctx, t.config.Timeout)
	defer cancel()
	return t.admin.TopicSettings(ctx, topic)
}

// checkTime makes sure that a topic with these settings would leave l's message its time, by which
// a store knows a copy whose id it has forgotten, and would keep it for a tenth of its retention at least.
func checkTime(l *Letter, settings map[string]admin.Setting) error {
	m := &l.Message
	if settings["message.timestamp.type"].Value == "LogAppendTime" {
		return fmt.Errorf("letter %v: topic %q gives each message the present time, so %w", l.Ref, m.Topic, ErrNeedsRestamp)
	}
	retention := admin.Retention(settings)
	if age := time.Since(m.Time); !m.Time.IsZero() && retention > 0 && age > retention-retention/10 {
		return fmt.Errorf("letter %v: its message is %v old, and topic %q deletes messages after %v, read or not, so %w",
			l.Ref, age.Round(time.Second), m.Topic, retention, ErrNeedsRestamp)
	}
	return nil
}
