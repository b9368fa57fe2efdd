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
