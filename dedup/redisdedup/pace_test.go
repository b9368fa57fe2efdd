package redisdedup

import (
	"testing"
	"time"
)

func TestRunsAreAsLongAsTheWaitIsWorth(t *testing.T) {
	for name, c := range map[string]struct {
		wait, each time.Duration
		want       int
	}{
		"a sync each second":            {time.Second, 100 * time.Microsecond, maxCallIDs},
		"the same, and a slow handler":  {time.Second, aimedRun / 5, 5},
		"a sync for each write":         {time.Millisecond, time.Millisecond, workPerWait},
		"the same, and a slow function": {time.Millisecond, 20 * time.Millisecond, 1},
		"nothing but duplicates":        {time.Millisecond, 0, maxCallIDs},
	} {
		var p pacer
		for range 10 {
			n := p.size()
			p.learn(n, progress{settled: n, waited: c.wait, worked: time.Duration(n) * c.each})
		}
		if p.size() != c.want {
			t.Errorf("%s: runs of %d; want %d", name, p.size(), c.want)
		}
		p.learn(p.size(), progress{waited: c.wait})
		if want := max(c.want/2, 1); p.size() != want {
			t.Errorf("%s: runs of %d after a failure; want %d", name, p.size(), want)
		}
	}
}

func TestWorkersAreAddedOnlyWhileTheyWaitForRedis(t *testing.T) {
	var p pacer
	for _, c := range []struct {
		called time.Duration
		want   int64
	}{{0, 0}, {time.Microsecond, mostWorkers}, {time.Millisecond, 2 * usualCalls}, {0, 2 * usualCalls}, {time.Second, usualCalls}} {
		p.learn(1, progress{settled: 1, waited: time.Millisecond, worked: c.called, called: c.called})
		if got := p.workers.Load(); got != c.want {
			t.Errorf("%d workers after a call of %v; want %d", got, c.called, c.want)
		}
	}
}
