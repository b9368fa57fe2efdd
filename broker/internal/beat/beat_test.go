package beat

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWait(t *testing.T) {
	const ms, tick = time.Millisecond, 100 * time.Millisecond
	for _, c := range []struct {
		name string
		// All count from a beat. stir is 0 for never.
		begin, stir, want time.Duration
		calm              bool
	}{
		{name: "a busy loop waits a tick", begin: 30 * ms, want: 130 * ms},
		{name: "stirring does not speed it up", begin: 30 * ms, stir: 40 * ms, want: 130 * ms},
		{name: "a calm loop waits for the beat", begin: 30 * ms, calm: true, want: 500 * ms},
		{name: "a beat is not met twice", begin: 499 * ms, calm: true, want: 1000 * ms},
		{name: "a stirred loop waits a tick", begin: 30 * ms, stir: 200 * ms, calm: true, want: 300 * ms},
		{name: "stirring does not put off the beat", begin: 30 * ms, stir: 450 * ms, calm: true, want: 500 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, p := time.Now(), NewPacer()
			if c.stir > 0 {
				time.AfterFunc(c.stir, p.Stir)
			}
			time.Sleep(c.begin)
			p.Wait(t.Context(), tick, c.calm)
			if got := time.Since(start); got != c.want {
				t.Errorf("%s: it ended at %v, want %v", c.name, got, c.want)
			}
		})
	}
}

func TestLullEndsAtAnEventOrInTheTenthRound(t *testing.T) {
	var l Lull
	var made []int
	for round := range 30 {
		if !l.Skips(uint64(round / 14)) {
			made = append(made, round)
		}
	}
	if want := []int{0, 10, 14, 24, 28}; !slices.Equal(made, want) {
		t.Errorf("it made rounds %v, want %v", made, want)
	}
}
