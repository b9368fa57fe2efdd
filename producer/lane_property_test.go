package producer

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/record"
)

// delivery is one attempt on its way, with the stamp that it had when it left.
type delivery struct {
	batch  *batch
	stamp  record.Stamp
	offset int64
	err    error
}

// modelLog follows Kafka's rules for one producer on one partition.
type modelLog struct {
	serials []uint64 // of the batch at each position
	epoch   int16
	recent  []delivery // empty if the producer is unknown
}

func (m *modelLog) append(d delivery) (int64, error) {
	if n := len(m.recent); n > 0 {
		last := m.recent[n-1]
		expected := record.AddSequence(last.stamp.Sequence, int64(last.batch.records.Count()))
		repeated := slices.IndexFunc(m.recent, func(r delivery) bool { return r.stamp == d.stamp })
		switch {
		case d.stamp.Epoch < m.epoch:
			return 0, kafka.InvalidProducerEpoch
		case repeated >= 0:
			return m.recent[repeated].offset, nil
		case d.stamp.Epoch > m.epoch && d.stamp.Sequence == 0:
			m.recent = nil
		case d.stamp.Epoch > m.epoch || d.stamp.Sequence != expected:
			return 0, kafka.OutOfOrderSequenceNumber
		}
	}
	d.offset = int64(len(m.serials))
	m.serials, m.epoch = append(m.serials, d.batch.serial), d.stamp.Epoch
	m.recent = append(m.recent[max(0, len(m.recent)-4):], d)
	return d.offset, nil
}

// world is a lane, a log and an unreliable network between them.
type world struct {
	lane
	log      modelLog
	now      time.Time
	pushed   uint64
	outbound []delivery
	inbound  []delivery
	strays   []delivery // from dead connections; they may yet arrive
	results  []*batch
}

func (w *world) launchDue() {
	for b := w.due(w.now); b != nil; b = w.due(w.now) {
		w.launch()
		w.outbound = append(w.outbound, delivery{batch: b, stamp: b.stamp})
	}
}

// arrive lets the oldest request reach the broker, which refuses it with
// before, or else handles it and answers with after.
func (w *world) arrive(before, after error) {
	if len(w.outbound) == 0 {
		return
	}
	d := w.outbound[0]
	if d.err = before; before == nil {
		if d.offset, d.err = w.log.append(d); after != nil {
			d.err = after
		}
	}
	w.outbound, w.inbound = w.outbound[1:], append(w.inbound, d)
}

func (w *world) answer() {
	if len(w.inbound) > 0 {
		d := w.inbound[0]
		w.inbound = w.inbound[1:]
		w.land(d.batch, d.offset, d.err, w.now)
	}
}

func (w *world) cut() {
	for _, d := range slices.Concat(w.inbound, w.outbound) {
		w.land(d.batch, 0, io.EOF, w.now)
	}
	w.strays = append(w.strays, w.outbound...)
	w.inbound, w.outbound = nil, nil
}

func (w *world) step(t *rapid.T, harsh bool) {
	switch rapid.IntRange(0, 15).Draw(t, "event") {
	case 0, 1, 2:
		for range rapid.IntRange(1, 4).Draw(t, "batches") {
			w.pushed++
			w.push(batchOf(w.pushed, 1+int(w.pushed%3)))
		}
	case 3, 4, 5:
		w.arrive(nil, nil)
	case 6, 7, 8:
		w.answer()
	case 9:
		w.resume()
	case 10:
		w.cut()
	case 11:
		w.arrive(kafka.NotEnoughReplicas, nil)
	case 12:
		w.arrive(nil, rapid.SampledFrom([]error{kafka.RequestTimedOut, kafka.NotLeaderForPartition}).Draw(t, "after the append"))
	case 13:
		if len(w.strays) > 0 {
			_, _ = w.log.append(rapid.SampledFrom(w.strays).Draw(t, "stray"))
		}
	case 14:
		if len(w.queue) == 0 { // so long a silence that the broker forgets us
			w.now, w.log.recent, w.strays = w.now.Add(24*time.Hour), nil, nil
		}
	case 15:
		if !harsh {
			w.obstruct(io.EOF)
		} else if cause := rapid.SampledFrom([]error{kafka.InvalidRecord, kafka.UnknownProducerId, nil}).Draw(t, "refusal"); cause != nil {
			w.arrive(cause, nil)
		} else {
			w.abort(ErrClosed)
		}
	}
}

func TestLaneStoresEachBatchOnceInOrderOrSaysOtherwise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		harsh := rapid.Bool().Draw(t, "with refusals that no retry cures")
		w := &world{lane: lane{identity: identity{id: 7}}, now: time.Unix(1e9, 0)}
		for range 300 {
			w.step(t, harsh)
			w.launchDue()
		}
		for rounds := 0; len(w.queue) > 0; rounds++ {
			if rounds > 10*int(w.pushed) {
				t.Fatalf("stuck with %d batches on a healthy network", len(w.queue))
			}
			w.resume()
			w.launchDue()
			w.arrive(nil, nil)
			w.answer()
		}
		for _, d := range w.strays {
			_, _ = w.log.append(d)
		}
		w.collect(func(b *batch) { w.results = append(w.results, b) })
		w.check(t, harsh)
	})
}

func (w *world) check(t *rapid.T, harsh bool) {
	log := w.log.serials
	if !slices.IsSorted(log) || len(slices.Compact(slices.Clone(log))) != len(log) {
		t.Fatalf("the log has copies or is out of order: %v", log)
	}
	if len(w.results) != int(w.pushed) {
		t.Fatalf("%d results for %d batches", len(w.results), w.pushed)
	}
	for i, b := range w.results {
		at, said := int64(slices.Index(log, b.serial)), verdict(b)
		switch {
		case b.serial != uint64(i+1):
			t.Fatalf("result %d is for batch %d", i+1, b.serial)
		case said == "stored" && (at < 0 || at != b.offset), (said == "failed" || said == "behind") && at >= 0:
			t.Fatalf("batch %d is said to be %s at %d, but is at %d", b.serial, said, b.offset, at)
		case said != "stored" && !harsh:
			t.Fatalf("batch %d failed though retries would have cured all: %v", b.serial, b.failure)
		}
	}
}
