package main

import (
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/deadletter"
)

// auditedMessage is printed for a message that needs a look, or under --all for each.
type auditedMessage struct {
	Status    string `json:"status"`
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Time      string `json:"time,omitempty"`
}

// auditTotals is printed last, and only if the audit reached the topic's end.
type auditTotals struct {
	Messages int64            `json:"messages"`
	Totals   map[string]int64 `json:"totals"`
}

func (f *auditFlags) report(findings iter.Seq2[dedup.Finding, error], letters map[deadletter.Source]deadletter.Outcome) error {
	var read atomic.Int64
	stop := startProgress(f.cmd.ErrOrStderr(), func() string { return fmt.Sprintf("%d messages audited", read.Load()) })
	defer stop()
	list := listing[auditedMessage]{
		out: f.out, heading: []string{"STATUS", "ID", "PARTITION", "OFFSET", "TIME"},
		cells: func(m auditedMessage) []string {
			return []string{m.Status, m.ID, number(m.Partition), number(m.Offset), m.Time}
		},
	}
	totals, nameless := map[string]int64{}, 0
	for status := dedup.Applied; status <= dedup.Missing; status++ {
		totals[status.String()] = 0
	}
	for finding, err := range findings {
		if err != nil {
			return errors.Join(err, list.flush())
		}
		m, status := finding.Message, withLetters(finding, f.group, letters)
		read.Add(1)
		if totals[status.String()]++; status == dedup.Missing && m.ID() == "" {
			nameless++
		}
		if f.all || status == dedup.Missing || status == dedup.Conflicting || status == dedup.Parked {
			if err := list.add(auditedMessage{status.String(), m.ID(), m.Topic, m.Partition, m.Offset, messageTime(m.Time)}); err != nil {
				return err
			}
		}
	}
	stop()
	result := auditTotals{read.Load(), totals}
	if err := errors.Join(list.flush(), show(f.out, result, func(p *page) { result.draw(p, list.count > 0) })); err != nil {
		return err
	}
	switch missing := totals[dedup.Missing.String()]; {
	case nameless > 0:
		return fmt.Errorf("missing: %d of %d messages, of which %d have no id: if the consumers have a MessageID, give it as --id-from", missing, result.Messages, nameless)
	case missing > 0:
		return fmt.Errorf("missing: %d of %d messages, which the group has committed and the store has never seen; "+
			"unless they are dead letters, or older than the store, reset the group to before them", missing, result.Messages)
	}
	return nil
}

func (t auditTotals) draw(p *page, afterTable bool) {
	if afterTable {
		p.line("")
	}
	for status := dedup.Applied; status <= dedup.Missing; status++ {
		p.row(status.String(), number(t.Totals[status.String()]))
	}
	p.row("total", number(t.Messages))
}

// withLetters explains a missing message by its dead letter, if it has one. Once that is
// retried the message has a copy further on in the topic, and the copy answers for it.
func withLetters(f dedup.Finding, group string, letters map[deadletter.Source]deadletter.Outcome) dedup.Status {
	if f.Status != dedup.Missing && f.Status != dedup.Expired || len(letters) == 0 {
		return f.Status
	}
	switch outcome, found := letters[deadletter.SourceOf(group, &f.Message.Message)]; {
	case !found:
		return f.Status
	case outcome == deadletter.Discarded:
		return dedup.Discarded
	case outcome == deadletter.Retried:
		return dedup.Duplicate
	}
	return dedup.Parked
}
