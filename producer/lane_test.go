package producer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

func batchOf(serial uint64, records int) *batch {
	b := &batch{serial: serial}
	for range records {
		var rec record.Measured
		rec.Measure()
		b.records.Add(&rec)
	}
	return b
}

func verdict(b *batch) string {
	switch {
	case b.failure == nil:
		return "stored"
	case errors.Is(b.failure, ErrOutcomeUnknown):
		return "unknown"
	case errors.Is(b.failure, ErrEarlierFailed):
		return "behind"
	default:
		return "failed"
	}
}

var outcomes = map[string]error{
	"ok":        nil,
	"cut":       io.EOF,
	"unsent":    wire.ErrNotSent,
	"moved":     kafka.NotLeaderForPartition,
	"few":       kafka.NotEnoughReplicas,
	"sequence":  kafka.OutOfOrderSequenceNumber,
	"stranger":  kafka.UnknownProducerId,
	"duplicate": kafka.DuplicateSequenceNumber,
	"forbidden": kafka.TopicAuthorizationFailed,
	"mystery":   kafka.Unknown,
}

// play runs a script on l. "+" queues a batch of two records, named a, b, c and
// so on, and a word from outcomes lands the oldest attempt. After each word all
// that is due leaves. The trace shows attempts as name:epoch/sequence, results
// as name=verdict, and the script's words in between.
func play(l *lane, script string) string {
	now := time.Unix(1e9, 0)
	var trace []string
	var flying []*batch
	name := 'a'
	for word := range strings.FieldsSeq(script) {
		if word[0] != '+' {
			trace = append(trace, word)
		}
		switch err, isOutcome := outcomes[word]; {
		case isOutcome:
			l.land(flying[0], 0, err, now)
			flying = flying[1:]
		case word == "resume":
			l.resume()
		case word == "recreated":
			l.recreated()
		case word == "idle":
			now = now.Add(memory + 1)
		case word == "abort":
			l.abort(ErrClosed)
		case word == "unreachable":
			l.obstruct(io.EOF)
		case word == "locked-out":
			l.obstruct(kafka.SASLAuthenticationFailed)
		default:
			for range word {
				l.push(batchOf(uint64(name), 2))
				name++
			}
		}
		l.collect(func(b *batch) { trace = append(trace, fmt.Sprintf("%c=%s", b.serial, verdict(b))) })
		for b := l.due(now); b != nil; b = l.due(now) {
			l.launch()
			flying = append(flying, b)
			trace = append(trace, fmt.Sprintf("%c:%d/%d", b.serial, b.stamp.Epoch, b.stamp.Sequence))
		}
	}
	return strings.Join(trace, " ")
}

func TestLane(t *testing.T) {
	const warm = "a:0/0 ok a=stored "
	for _, tc := range []struct{ name, script, want string }{
		{"one flies until the first acknowledgement, then five", "++++++++ ok ok",
			warm + "b:0/2 c:0/4 d:0/6 e:0/8 f:0/10 ok b=stored g:0/12"},
		{"one flies after long idleness", "+ ok idle +++ ok",
			warm + "idle b:0/2 ok b=stored c:0/4 d:0/6"},
		{"retries keep their stamps and wait for all to land", "+++ ok cut + resume cut resume ok ok",
			warm + "b:0/2 c:0/4 cut resume cut resume b:0/2 c:0/4 d:0/6 ok b=stored ok c=stored"},
		{"a sequence error behind a failed batch means nothing", "+++ ok few sequence resume",
			warm + "b:0/2 c:0/4 few sequence resume b:0/2 c:0/4"},
		{"a batch stored behind a failed one waits and is not resent", "++++ ok moved ok cut resume ok",
			warm + "b:0/2 c:0/4 d:0/6 moved ok cut resume b:0/2 d:0/6 ok b=stored c=stored"},
		{"a duplicate is stored", "+ cut resume duplicate",
			"a:0/0 cut resume a:0/0 duplicate a=stored"},
		{"a lost sequence starts again in a new epoch, one at a time", "+++ ok stranger stranger resume ok",
			warm + "b:0/2 c:0/4 stranger stranger resume b:1/0 ok b=stored c:1/2"},
		{"a batch in doubt never gets a new stamp", "++ ok cut resume sequence resume sequence +",
			warm + "b:0/2 cut resume b:0/2 sequence resume b:0/2 sequence b=unknown c:1/0"},
		{"unless the log that lacks it is a new one", "++ ok moved + recreated resume sequence resume ok",
			warm + "b:0/2 moved recreated resume b:0/2 sequence resume b:1/0 ok b=stored c:1/2"},
		{"but a new log may have taken one from behind", "+++ ok moved cut recreated resume sequence",
			warm + "b:0/2 c:0/4 moved cut recreated resume b:0/2 sequence b=unknown c=unknown"},
		{"which may come out after the sequence error", "++ ok moved resume sequence recreated resume sequence resume",
			warm + "b:0/2 moved resume b:0/2 sequence recreated resume b:0/2 sequence resume b:1/0"},
		{"a deposed leader's answer leaves doubt", "+ moved resume forbidden",
			"a:0/0 moved resume a:0/0 forbidden a=unknown"},
		{"an attempt that was not sent leaves none", "+ unsent resume forbidden",
			"a:0/0 unsent resume a:0/0 forbidden a=failed"},
		{"an unexplained error leaves doubt, but not for those that never left", "++ mystery",
			"a:0/0 mystery a=unknown b=behind"},
		{"a refusal fails those behind, and the next starts a new epoch", "++++ ok forbidden sequence cut +",
			warm + "b:0/2 c:0/4 d:0/6 forbidden sequence cut b=failed c=behind d=unknown e:1/0"},
		{"abort waits for what is in flight", "++ abort ok",
			"a:0/0 abort ok a=stored b=failed"},
		{"an unreachable leader fails nothing", "+ unsent resume unsent unreachable resume ok",
			"a:0/0 unsent resume a:0/0 unsent unreachable resume a:0/0 ok a=stored"},
		{"bad credentials fail all", "++ cut locked-out",
			"a:0/0 cut locked-out a=unknown b=failed"},
	} {
		if got := play(&lane{identity: identity{id: 7}}, tc.script); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestLaneOfATransactionLeavesEpochsToTheCoordinator(t *testing.T) {
	l := &lane{identity: identity{id: 7}, transactional: true}
	if got, want := play(l, "++ cut resume sequence +"), "a:0/0 cut resume a:0/0 sequence a=failed b=behind"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLaneWrapsItsSequence(t *testing.T) {
	l := &lane{identity: identity{id: 7}, sequence: math.MaxInt32}
	if got, want := play(l, "++ ok"), "a:0/2147483647 ok a=stored b:0/1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLaneWaitsForAnIdentityWhenItsEpochsRunOut(t *testing.T) {
	l := &lane{identity: identity{id: 7, epoch: math.MaxInt16 - 1}}
	if got, want := play(l, "+ sequence resume"), "a:32766/0 sequence resume"; got != want || l.identity != noIdentity {
		t.Fatalf("got %s with %v, want %s", got, l.identity, want)
	}
	l.identity = identity{id: 8}
	if got, want := play(l, "resume ok"), "resume a:0/0 ok a=stored"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
