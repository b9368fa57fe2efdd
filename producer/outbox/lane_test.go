package outbox

import (
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
)

var start = time.Unix(1_000_000, 0)

func due(t *testing.T, l *lane, now time.Time) order {
	t.Helper()
	o, due := l.next(now)
	if !due {
		t.Fatal("no pass is due")
	}
	return o
}

func refusalOf(key int64) outcome {
	return outcome{listed: 1, failure: kafka.MessageSizeTooLarge, culprit: row{keyHash: key}}
}

func TestRefusalIsNarrowedToOneKeyWhichIsTriedAlone(t *testing.T) {
	l := newLane("events")
	if v := l.settle(due(t, l, start), refusalOf(1), start); v != flowing {
		t.Fatalf("a refusal among many rows gave verdict %d", v)
	}
	o := due(t, l, start)
	if v := l.settle(o, refusalOf(7), start); o.limit != 1 || v != keyHeld {
		t.Fatalf("a refusal among %d rows gave verdict %d", o.limit, v)
	}
	for range 8 {
		o = due(t, l, start)
		l.settle(o, outcome{listed: o.limit, stored: o.limit}, start)
	}
	if o.limit != roundRows || !slices.Equal(o.held, []int64{7}) {
		t.Fatalf("the other keys go on with %+v", o)
	}

	if l.forgettable(start.Add(2 * forgetAfter)) {
		t.Error("a lane that holds a key may be forgotten")
	}

	later := start.Add(time.Second)
	if _, early := l.probe(start); early {
		t.Error("the key is tried again at once")
	}
	if o, _ = l.probe(later); !o.probing || o.key != 7 || o.limit != 1 {
		t.Fatalf("a second later comes %+v", o)
	}
	l.settle(o, outcome{listed: 1, stored: 1}, later)
	if o = due(t, l, later); len(o.held) > 0 {
		t.Errorf("after the key's message was stored comes %+v", o)
	}
}

func TestTopicWaitsForItsOwnFailuresAndForTooManyKeys(t *testing.T) {
	missing := newLane("events")
	if v := missing.settle(due(t, missing, start), outcome{failure: kafka.UnknownTopicOrPartition}, start); v != topicHeld {
		t.Errorf("a missing topic gave verdict %d", v)
	}

	full := newLane("events")
	full.window = 1
	for key := range int64(maxHeldKeys + 1) {
		if v := full.settle(due(t, full, start), refusalOf(key), start); (v == topicHeld) != (key == maxHeldKeys) {
			t.Fatalf("refused key %d gave verdict %d", key, v)
		}
	}
	for _, l := range []*lane{missing, full} {
		if _, due := l.next(start); due {
			t.Error("a topic that is held is tried again at once")
		}
		due(t, l, start.Add(time.Second))
	}
}

func TestTopicIsShelvedForItsOwnTroubleAndNotInAnOutageOfAll(t *testing.T) {
	later := start.Add(2 * shelveAfter)
	silent := newLane("events")
	silent.unanswered.Store(&start)
	if silent.shelvable(later, start) || !silent.shelvable(later, later) {
		t.Error("a topic without answers must be shelved if, and only if, others have had some since")
	}

	missing := newLane("events")
	missing.settle(due(t, missing, start), outcome{failure: kafka.UnknownTopicOrPartition}, start)
	if missing.shelvable(start, time.Time{}) {
		t.Error("a topic is shelved at its first failure")
	}
	missing.settle(due(t, missing, later), outcome{failure: kafka.UnknownTopicOrPartition}, later)
	if !missing.shelvable(later, time.Time{}) {
		t.Error("a topic that keeps failing is not shelved")
	}
	missing.settle(order{limit: 2}, outcome{listed: 1, stored: 1}, later)
	if missing.shelvable(later, later) {
		t.Error("a topic that flows again is shelved")
	}
}
