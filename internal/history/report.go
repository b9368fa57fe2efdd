package history

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Class is a kind of anomaly.
type Class string

// The classes that Check tells apart.
const (
	// LostWrite is a message that was acknowledged or read, and is not in the final log.
	LostWrite Class = "lost write"
	// UnseenWrite is a stored message that a group never got.
	UnseenWrite Class = "unseen write"
	// Duplicate is one send at two offsets.
	Duplicate Class = "duplicate"
	// TwoValues is two sends at one offset.
	TwoValues Class = "two values at one offset"
	// AbortedRead is the sight of a send that failed or whose transaction aborted.
	AbortedRead Class = "aborted read"
	// Phantom is the sight of a message that nobody sent to that topic.
	Phantom Class = "phantom"
	// TornTransaction is a transaction of which only a part is in the final log.
	TornTransaction Class = "torn transaction"
	// ReorderedSend is a send stored before an earlier one of its client.
	ReorderedSend Class = "reordered send"
	// SkippedPoll is a poll or a committed offset that passes an unhandled message.
	SkippedPoll Class = "skipped poll"
	// RewoundPoll is a poll that goes back within an ownership, or a committed
	// offset that goes back.
	RewoundPoll Class = "rewound poll"
	// DivergedReplicas is a difference between replicas below the high watermark.
	DivergedReplicas Class = "diverged replicas"
	// LostEffect is a stored order without an effect.
	LostEffect Class = "lost effect"
	// RepeatedEffect is an order with a second effect.
	RepeatedEffect Class = "repeated effect"
	// StrayEffect is an effect without a stored order.
	StrayEffect Class = "stray effect"
	// ReorderedEffect is an effect made before that of an earlier order of its key.
	ReorderedEffect Class = "reordered effect"
	// Malformed is a fault in the recording, which leaves the history without meaning.
	Malformed Class = "malformed history"
)

// findingsPerClass is how many anomalies of a class are described. All are counted.
const findingsPerClass = 5

// Finding is one anomaly.
type Finding struct {
	Class Class
	// Text says what is wrong.
	Text string
	// Events are those concerned, in the history's order.
	Events []Event

	steps []step
}

// Report is the verdict on a history.
type Report struct {
	// Events counts the events of each kind. A history in which nothing happened
	// has no anomaly, so demand some.
	Events map[Kind]int
	// Anomalies counts those of each class.
	Anomalies map[Class]int
	// Findings describe the first five of each class.
	Findings []Finding
}

// Err returns nil if the history has no anomaly, and else an error with the findings.
func (r Report) Err() error {
	if len(r.Findings) == 0 {
		return nil
	}
	var b strings.Builder
	b.WriteString("the history has anomalies")
	for _, class := range slices.Sorted(maps.Keys(r.Anomalies)) {
		fmt.Fprintf(&b, "; %s: %d", class, r.Anomalies[class])
	}
	for _, f := range r.Findings {
		fmt.Fprintf(&b, "\n%s: %s", f.Class, f.Text)
		for _, e := range f.Events {
			fmt.Fprintf(&b, "\n\t%v", e)
		}
	}
	return errors.New(b.String())
}

// step is an event's number in the history, from 1. The zero step is no event.
type step int

func numbered(events iter.Seq[Event]) iter.Seq2[step, Event] {
	return func(yield func(step, Event) bool) {
		var at step
		for e := range events {
			if at++; !yield(at, e) {
				return
			}
		}
	}
}

func (r *Report) add(class Class, text string, steps ...step) {
	if r.Anomalies[class]++; r.Anomalies[class] <= findingsPerClass {
		r.Findings = append(r.Findings, Finding{Class: class, Text: text, steps: steps})
	}
}

// quote gives the findings their events.
func (r *Report) quote(events iter.Seq[Event]) {
	if len(r.Findings) == 0 {
		return
	}
	wanted := map[step][]*Finding{}
	for i := range r.Findings {
		f := &r.Findings[i]
		for _, at := range slices.Compact(slices.Sorted(slices.Values(f.steps))) {
			wanted[at] = append(wanted[at], f)
		}
	}
	for at, e := range numbered(events) {
		for _, f := range wanted[at] {
			f.Events = append(f.Events, e)
		}
	}
}
