package differential_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetched returns the step of a fetch, after change has had its way with the answer.
func fetched(t *testing.T, producerID int64, change func(b *batch, p *kmsg.FetchResponseTopicPartition)) []step {
	s := newSession(t, plan{prefix: "p-", dawn: 1e12}, nil)
	s.rng = rand.New(rand.NewPCG(1, 1))
	b, p := s.drawBatch(), kmsg.NewFetchResponseTopicPartition()
	b.ProducerID, b.Attributes = producerID, 1
	p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: producerID}}
	change(&b, &p)
	p.RecordBatches = s.encode(b)
	resp := &kmsg.FetchResponse{Version: 10, Topics: []kmsg.FetchResponseTopic{{Topic: "p-plain", Partitions: []kmsg.FetchResponseTopicPartition{p}}}}
	s.notes = []string{wrongNode} // which excuses nothing in this version
	s.record(&kmsg.FetchRequest{Version: 10}, resp, nil)
	return s.steps
}

func TestComparerRejectsEachDifference(t *testing.T) {
	type answer = kmsg.FetchResponseTopicPartition
	unchanged := func(*batch, *answer) {}
	kafka := fetched(t, 7, unchanged)
	if v := compare(fetched(t, 8, unchanged), kafka); len(v.problems) > 0 || len(v.alike) != 1 {
		t.Errorf("another producer id was a difference: %+v", v)
	}
	for name, change := range map[string]func(*batch, *answer){
		"error code":       func(_ *batch, p *answer) { p.ErrorCode = kerr.NotLeaderForPartition.Code },
		"high watermark":   func(_ *batch, p *answer) { p.HighWatermark++ },
		"no aborted list":  func(_ *batch, p *answer) { p.AbortedTransactions = nil },
		"aborted producer": func(_ *batch, p *answer) { p.AbortedTransactions[0].ProducerID++ },
		"offset":           func(b *batch, _ *answer) { b.FirstOffset++ },
		"sequence":         func(b *batch, _ *answer) { b.FirstSequence++ },
		"codec":            func(b *batch, _ *answer) { b.Attributes++ },
		"value":            func(b *batch, _ *answer) { b.records[0].Value = []byte("other") },
		"time":             func(b *batch, _ *answer) { b.records[0].TimestampDelta64++ },
		"doubled record":   func(b *batch, _ *answer) { b.records = append(b.records, b.records[0]) },
	} {
		if v := compare(fetched(t, 8, change), kafka); len(v.problems) != 1 || len(v.alike) > 0 {
			t.Errorf("%s: %+v", name, v)
		}
	}
	if v := compare(nil, kafka); len(v.problems) != 1 || !v.parted {
		t.Errorf("a missing step: %+v", v)
	}
}

func TestExceptionsAreNarrow(t *testing.T) {
	produce := func(note, code string) []step {
		return []step{{key: kmsg.Produce, notes: []string{note}, answer: code, codes: []string{code}}}
	}
	const gap, refused = "gap in an empty partition", "OUT_OF_ORDER_SEQUENCE_NUMBER"
	if v := compare(produce(gap, refused), produce(gap, noError)); len(v.excused) != 1 || !v.parted {
		t.Errorf("the listed difference: %+v", v)
	}
	for _, c := range [][3]string{{"gap", refused, noError}, {gap, noError, refused}, {gap, "INVALID_RECORD", noError}, {gap, refused, thrown}} {
		if v := compare(produce(c[0], c[1]), produce(c[0], c[2])); len(v.problems) != 1 {
			t.Errorf("%q was excused", c)
		}
	}
}

func TestCoverageMissesWhatWasNeverCompared(t *testing.T) {
	seen := newCoverage()
	seen.add(verdict{alike: []step{{key: kmsg.Fetch, version: 4}}})
	missing := seen.missing(map[kmsg.Key]versionRange{kmsg.Fetch: {4, 5}, kmsg.Heartbeat: {0, 0}})
	if got := strings.Join(missing, ", "); got != "Fetch v5, Heartbeat v0" {
		t.Errorf("missing: %s", got)
	}
}
