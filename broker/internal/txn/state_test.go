package txn

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
)

const freshID = 99

var (
	start      = time.Unix(0, 0)
	partitions = []controller.PartitionID{{Index: 1}}
)

// step is one request from an epoch of producer 1, or from a newcomer if that is -1.
type step struct {
	do    string
	epoch int16
	// want is the epoch afterwards, and marker what is then written.
	want   int16
	marker string
	err    error
}

func (s state) take(st step) (state, error) {
	caller := Producer{1, st.epoch}
	switch st.do {
	case "init":
		if st.epoch < 0 {
			caller = nobody
		}
		return s.init(caller, time.Minute, freshID, start)
	case "old add", "verify", "add":
		return s.enroll(Enrolment{Producer: caller, Partitions: partitions, Mode: map[string]Mode{"verify": Verify, "add": Implicit}[st.do]}, start)
	case "wait":
		return s.expire(freshID, start.Add(time.Hour)), nil
	}
	return s.end(caller, st.do == "commit" || st.do == "old commit", st.do == "commit" || st.do == "abort", freshID, start)
}

func TestTransitions(t *testing.T) {
	add := step{do: "add"}
	for name, steps := range map[string][]step{
		"a newcomer fences and aborts": {
			add, {"init", -1, 1, "abort", nil}, {"add", 0, 1, "", kafka.ProducerFenced}, {"commit", 0, 1, "", kafka.ProducerFenced}, {"init", 0, 1, "", kafka.ProducerFenced},
		},
		"a repeated init does not fence itself": {add, {"init", 0, 1, "abort", nil}, {"init", 0, 1, "", nil}, {"add", 1, 1, "", nil}},
		"a repeated end gets the same answer": {
			add, {"commit", 0, 1, "commit", nil}, {"commit", 0, 1, "", nil}, {"abort", 0, 1, "", kafka.InvalidTransactionState},
		},
		"a delayed end cannot end the next transaction": {
			add, {"abort", 0, 1, "abort", nil}, {"add", 1, 1, "", nil}, {"abort", 0, 1, "", kafka.ProducerFenced}, {"commit", 1, 2, "commit", nil},
		},
		"older clients keep their epoch": {
			add, {"old commit", 0, 0, "commit", nil}, {"old commit", 0, 0, "", nil}, {"old abort", 0, 0, "", kafka.InvalidTransactionState}, add,
		},
		"only enrolled partitions pass": {
			{"verify", 0, 0, "", kafka.InvalidTransactionState}, add, {do: "verify"}, {"old abort", 0, 0, "abort", nil}, {"verify", 0, 0, "", kafka.InvalidTransactionState},
		},
		"nothing can be aborted but not committed": {{"commit", 0, 0, "", kafka.InvalidTransactionState}, {"abort", 0, 1, "", nil}},
		"an older client outlives a time-out too":  {{do: "old add"}, {"wait", 0, 1, "abort", nil}, {"init", 0, 1, "", nil}},
		"a time-out aborts, and the producer can recover": {
			{do: "wait"}, add, {"wait", 0, 1, "abort", nil}, {"add", 0, 1, "", kafka.ProducerFenced}, {"commit", 0, 1, "", kafka.InvalidTransactionState}, {"init", 0, 1, "", nil},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := fresh(1, time.Minute, start)
			for i, st := range steps {
				next, err := s.take(st)
				marker := ""
				if err == nil {
					s = next
				}
				if s.Phase == decided {
					if len(s.Partitions) > 0 {
						marker = map[bool]string{true: "commit", false: "abort"}[s.Commit]
					}
					s = s.complete()
				}
				if !errors.Is(err, st.err) || s.Producer != (Producer{1, st.want}) || marker != st.marker || marker != "" && s.Marked != s.Producer {
					t.Fatalf("step %d: %v, marker %q, state %+v", i, err, marker, s)
				}
			}
		})
	}
}

func TestLastEpochMovesToANewID(t *testing.T) {
	last := Producer{1, math.MaxInt16 - 1}
	s, err := state{Producer: last, Phase: ongoing}.end(last, true, true, freshID, start)
	if err != nil || s.Producer != (Producer{freshID, 0}) || s.Marked != (Producer{1, math.MaxInt16}) {
		t.Fatalf("%+v, %v", s, err)
	}
	if again, err := s.complete().end(last, true, true, 0, start); err != nil || again.Producer != s.Producer {
		t.Errorf("the retry got %+v, %v", again, err)
	}
}
