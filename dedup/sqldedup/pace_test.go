package sqldedup

import (
	"slices"
	"testing"
	"time"
)

const (
	simulatedRun    = 500
	simulatedTxTime = 125 * time.Millisecond
)

// workload is a model of a handler and its database.
type workload struct {
	// perMessage is the handler's time, and perCommit the rest of a transaction's.
	perMessage, perCommit time.Duration
	// serial makes transactions wait for one another, as on a hot row.
	serial bool
	// deadlocks makes every transaction that overlaps another run twice.
	deadlocks bool
}

type simulation struct {
	pacer *pacer
	now   time.Time
	// workers is the consumer's own limit.
	workers int
}

func newSimulation() *simulation {
	return &simulation{newPacer(simulatedRun, usualWorkers, simulatedTxTime), time.Unix(0, 0), usualWorkers}
}

// run feeds an endless backlog for d of simulated time, and returns the messages a second.
func (s *simulation) run(w workload, d time.Duration) float64 {
	type call struct {
		id, messages int
		start, end   time.Time
		collided     bool
	}
	var calls []call
	start, free, done := s.now, s.now, 0
	for s.now.Sub(start) < d || len(calls) > 0 {
		if pace := s.pacer.pace(s.now); len(calls) < min(pace.Workers, s.workers) && s.now.Sub(start) < d {
			c := call{id: s.pacer.begin(s.now), messages: pace.MaxRun, start: s.now, collided: w.deadlocks && len(calls) > 0}
			took := time.Duration(c.messages)*w.perMessage + w.perCommit
			if c.collided {
				took *= 2
			}
			if c.end = s.now.Add(took); w.serial && free.After(s.now) {
				c.end = free.Add(took)
			}
			free, calls = c.end, append(calls, c)
			continue
		}
		slices.SortFunc(calls, func(a, b call) int { return a.end.Compare(b.end) })
		c := calls[0]
		calls, s.now, done = calls[1:], c.end, done+c.messages
		if c.collided {
			s.pacer.collide()
		}
		s.pacer.measure(c.messages, c.end.Sub(c.start)-w.perCommit)
		s.pacer.end(s.now, c.id, c.messages)
	}
	return float64(done) / s.now.Sub(start).Seconds()
}

// One pacer meets each workload in turn, so it must also let go of what suited the last.
func TestPaceComesNearTheBestForEachWorkload(t *testing.T) {
	s := newSimulation()
	waiting := workload{perMessage: 50 * time.Millisecond, perCommit: 5 * time.Millisecond}
	hot := workload{perMessage: 200 * time.Microsecond, perCommit: 5 * time.Millisecond, serial: true}
	tangled := hot
	tangled.deadlocks = true
	for _, c := range []struct {
		name string
		workload
		best float64
	}{
		{"handlers wait", waiting, usualWorkers / waiting.perMessage.Seconds()},
		{"one hot row", hot, 1 / hot.perMessage.Seconds()},
		{"handlers wait again", waiting, usualWorkers / waiting.perMessage.Seconds()},
		{"hot rows in any order", tangled, 1 / hot.perMessage.Seconds()},
	} {
		s.run(c.workload, 20*time.Second)
		if got := s.run(c.workload, time.Minute); got < 0.8*c.best {
			t.Errorf("%s: %.0f messages a second of a possible %.0f, at %+v", c.name, got, c.best, s.pacer.pace(s.now))
		}
	}
}

func TestHandlersThatWaitSoonHaveAllWorkers(t *testing.T) {
	s := newSimulation()
	waiting := workload{perMessage: 5 * time.Millisecond, perCommit: 5 * time.Millisecond}
	s.run(waiting, 1500*time.Millisecond)
	// Trials of fewer must be rare from the start.
	if got, best := s.run(waiting, 3*time.Second), usualWorkers/waiting.perMessage.Seconds(); got < 0.9*best {
		t.Errorf("%.0f messages a second of a possible %.0f, at %+v", got, best, s.pacer.pace(s.now))
	}
}

func TestWorkersFallEvenIfTheConsumerHasFewerThanAsked(t *testing.T) {
	s := newSimulation()
	s.run(workload{perMessage: 50 * time.Millisecond}, 5*time.Second)
	s.workers = usualWorkers / 2
	hot := workload{perMessage: 200 * time.Microsecond, perCommit: 5 * time.Millisecond, serial: true}
	s.run(hot, 30*time.Second)
	if got, best := s.run(hot, time.Minute), 1/hot.perMessage.Seconds(); got < 0.8*best {
		t.Errorf("%.0f messages a second of a possible %.0f, at %+v", got, best, s.pacer.pace(s.now))
	}
}

func TestWorkersTakeAShareOfTheServersConnections(t *testing.T) {
	for _, c := range []struct {
		all, ofUser string
		want        int
	}{{"151", "0", usualWorkers}, {"1000", "0", 125}, {"1000", "400", 50}, {"100000", "0", maxWorkers}} {
		server, _ := judgeMySQL(map[string]string{"max_connections": c.all, "max_user_connections": c.ofUser}, Config{})
		if server.workers != c.want {
			t.Errorf("%d workers for %+v", server.workers, c)
		}
	}
}

func TestWorkersGiveWayWhileConnectionsAreShort(t *testing.T) {
	s := newSimulation()
	waiting := workload{perMessage: 50 * time.Millisecond, perCommit: 5 * time.Millisecond}
	s.run(waiting, 5*time.Second)
	for _, c := range []struct{ idle, spare, want int }{
		{0, 100, usualWorkers}, {usualWorkers, -8, usualWorkers - 2}, {0, -8, firstWorkers}, {2, 1000, usualWorkers},
	} {
		s.pacer.allow(c.idle, c.spare)
		if s.run(waiting, 5*time.Second); s.pacer.workers.most < c.want || max(s.pacer.workers.now, s.pacer.workers.before) != c.want {
			t.Errorf("%+v: workers are %+v", c, s.pacer.workers)
		}
	}
}

func TestStuckCallLeavesRoomForOthers(t *testing.T) {
	s := newSimulation()
	for range firstWorkers {
		s.pacer.begin(s.now)
	}
	before, after := s.pacer.pace(s.now).Workers, s.pacer.pace(s.now.Add(2*stallTime)).Workers
	if after != before+1 {
		t.Errorf("workers went from %d to %d", before, after)
	}
}

func TestRunsShrinkAfterTroubleAndRecover(t *testing.T) {
	s := newSimulation()
	for name, trouble := range map[string]func(){
		"failure": s.pacer.stumble, "deadlock with another process": s.pacer.collide,
	} {
		for range 10 {
			trouble()
		}
		if got := s.pacer.pace(s.now).MaxRun; got != 1 {
			t.Errorf("%s: run is %d, want 1", name, got)
		}
		s.run(workload{perMessage: time.Microsecond, perCommit: time.Millisecond}, time.Second)
		if got := s.pacer.pace(s.now).MaxRun; got != simulatedRun {
			t.Errorf("%s: run recovered to %d, want %d", name, got, simulatedRun)
		}
	}
}
