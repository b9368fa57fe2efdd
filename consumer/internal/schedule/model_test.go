package schedule

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type laneID struct{ partition, key int }

type item struct {
	lane   laneID
	serial int
	alone  bool
}

// model is the scheduler's contract, kept with plain maps.
type model struct {
	scheduler  *Scheduler[item]
	partitions [2]Partition[item]
	runs       []*Run[item]

	unfinished map[laneID][]item
	busy       map[laneID]bool
	notBefore  map[laneID]time.Duration
	tried      map[item]bool
	now        time.Duration
	serial     int
}

func (m *model) add(t *rapid.T) {
	for _, key := range rapid.SliceOfN(rapid.IntRange(0, 9), 1, 12).Draw(t, "keys") {
		m.serial++
		it := item{laneID{rapid.IntRange(0, 1).Draw(t, "partition"), key}, m.serial, rapid.IntRange(0, 9).Draw(t, "alone") == 9}
		m.scheduler.Add(&m.partitions[it.lane.partition], uint64(key)*4, it) // so that some share a chain
		m.unfinished[it.lane] = append(m.unfinished[it.lane], it)
	}
}

func (m *model) free(l laneID) bool {
	return len(m.unfinished[l]) > 0 && !m.busy[l] && m.notBefore[l] <= m.now
}

func (m *model) take(t *rapid.T) {
	limit, ready, run := rapid.IntRange(1, 8).Draw(t, "limit"), m.scheduler.Ready(), new(Run[item])
	m.scheduler.Take(run, limit, rapid.IntRange(1, 8).Draw(t, "enough"))
	if len(run.Items) > limit || ready != (len(run.Items) > 0) {
		t.Fatalf("took %v with limit %d and Ready %v", run.Items, limit, ready)
	}
	if !ready {
		return
	}
	first := run.Items[0]
	for l, items := range m.unfinished {
		if m.free(l) && l.partition == first.lane.partition && items[0].serial < first.serial {
			t.Fatalf("took %v before the older %v", first, items[0])
		}
	}
	taken := map[laneID]int{}
	for _, it := range run.Items {
		if !m.free(it.lane) || it != m.unfinished[it.lane][taken[it.lane]] || it.alone && m.tried[it] && len(run.Items) > 1 {
			t.Fatalf("%v must not be in the run %v", it, run.Items)
		}
		taken[it.lane]++
		m.tried[it] = true
	}
	for l := range taken {
		m.busy[l] = true
	}
	m.runs = append(m.runs, run)
}

func (m *model) settle(t *rapid.T) {
	if len(m.runs) == 0 {
		return
	}
	at := rapid.IntRange(0, len(m.runs)-1).Draw(t, "run")
	run := m.runs[at]
	m.runs = slices.Delete(m.runs, at, at+1)
	items, failed := slices.Clone(run.Items), map[laneID]bool{}
	m.scheduler.Settle(run, func(i int) Verdict {
		l := items[i].lane
		if failed[l] || len(m.unfinished[l]) == 0 || m.unfinished[l][0] != items[i] {
			t.Fatalf("asked about %v out of turn", items[i])
		}
		if delay := rapid.IntRange(-6, 3).Draw(t, "delay"); delay >= 0 {
			failed[l], m.notBefore[l] = true, m.now+time.Duration(delay)
			return Verdict{NotBefore: m.notBefore[l]}
		}
		m.unfinished[l] = m.unfinished[l][1:]
		return Verdict{Finished: true}
	})
	for _, it := range items {
		if !failed[it.lane] && slices.Contains(m.unfinished[it.lane], it) {
			t.Fatalf("never asked about %v", it)
		}
		delete(m.busy, it.lane)
	}
	m.scheduler.Release(m.now)
}

func (m *model) wait(*rapid.T) {
	if due, ok := m.scheduler.NextDue(); ok {
		m.now = due
		m.scheduler.Release(m.now)
	}
}

func (m *model) drop(t *rapid.T) {
	p := rapid.IntRange(0, 1).Draw(t, "partition")
	m.scheduler.Drop(&m.partitions[p])
	for l := range m.unfinished {
		if l.partition == p {
			delete(m.unfinished, l)
			delete(m.notBefore, l)
		}
	}
}

// check demands that work is offered whenever there is some, and nothing is kept for idle keys.
func (m *model) check(t *rapid.T) {
	ready, delayed, lanes := false, false, len(m.busy)
	var free stock
	for l, items := range m.unfinished {
		if m.free(l) {
			free.add(1, len(items))
		}
		ready = ready || m.free(l)
		delayed = delayed || m.notBefore[l] > m.now
		if len(items) > 0 && !m.busy[l] {
			lanes++
		}
	}
	if _, due := m.scheduler.NextDue(); m.scheduler.Ready() != ready || due != delayed {
		t.Fatalf("ready %v and delayed %v, want %v and %v", m.scheduler.Ready(), due, ready, delayed)
	}
	if lanes, items := m.scheduler.Stock(); (stock{lanes, items}) != free {
		t.Fatalf("a stock of %d lanes and %d items, want %v", lanes, items, free)
	}
	if got := m.partitions[0].lanes.count + m.partitions[1].lanes.count; got != lanes {
		t.Fatalf("%d lanes, want %d", got, lanes)
	}
}

func TestSchedulerKeepsItsContract(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{
			scheduler:  New(func(it item) bool { return it.alone }),
			unfinished: map[laneID][]item{}, busy: map[laneID]bool{}, notBefore: map[laneID]time.Duration{}, tried: map[item]bool{},
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": m.add, "take": m.take, "take more": m.take, "settle": m.settle, "wait": m.wait, "drop": m.drop, "": m.check,
		})
	})
}
