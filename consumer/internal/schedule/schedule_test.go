package schedule

import (
	"cmp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A script's items are named by key and number, as in "a1". Those with a capital
// key are in a second partition, and those that end in "!" want to come again alone.
func TestScripts(t *testing.T) {
	for name, script := range map[string]string{
		"one key is in one run at a time": `
			add a1 a2 b1
			take 1 a1
			take 1 b1
			take 1
			settle a1 ok
			take 1 a2`,
		"the oldest message goes first": `
			add a1 a2 b1 a3
			take 1 a1
			settle a1 ok
			take 1 a2
			settle a2 ok
			take 1 b1`,
		"a run takes whole keys, and a hot key fills it": `
			add a1 b1 a2 a3 a4 c1
			take 3 a1 a2 a3
			settle a1 ok ok ok
			take 9 b1 a4 c1`,
		"a run that has enough begins no further key, and cuts none": `
			add a1 b1 b2 b3 c1
			take 9/2 a1 b1 b2 b3
			take 9/2 c1`,
		"partitions take turns": `
			add a1 b1 c1 A1
			take 1 a1
			take 1 A1
			take 1 b1`,
		"a failure holds back its key only": `
			add a1 a2 a3 b1
			take 9 a1 a2 a3 b1
			settle a1 ok 5 ok ok
			add a4 b2
			release 4
			take 9 b2
			release 5
			take 9 a2 a3 a4`,
		"alone means no company before or after": `
			add a1 a2! a3 b1
			take 3 a1 a2! a3
			settle a1 0
			take 9 a1
			settle a1 ok
			take 9 a2!
			settle a2! ok
			take 9 a3 b1`,
		"a dropped key stays taken until its run ends": `
			add a1 a2 b1 c1 A1
			take 1 a1
			take 1 A1
			take 1 b1
			settle b1 5
			drop
			add a7 b7 A2
			release 5
			take 9 b7
			settle a1 ok
			settle A1 ok
			take 9 a7 A2`,
	} {
		t.Run(name, func(t *testing.T) { play(t, script) })
	}
}

func play(t *testing.T, script string) {
	s := New(func(item string) bool { return strings.HasSuffix(item, "!") })
	var lower, upper Partition[string]
	runs := map[string]*Run[string]{} // by first item
	number := func(word string) int {
		n, err := strconv.Atoi(word)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	for line := range strings.Lines(strings.TrimSpace(script)) {
		switch words := strings.Fields(line); words[0] {
		case "add":
			for _, item := range words[1:] {
				p := &lower
				if item[0] < 'a' {
					p = &upper
				}
				s.Add(p, uint64(item[0]|0x20), item)
			}
		case "take":
			run := new(Run[string])
			limit, enough, _ := strings.Cut(words[1], "/")
			s.Take(run, number(limit), number(cmp.Or(enough, limit)))
			if strings.Join(run.Items, " ") != strings.Join(words[2:], " ") {
				t.Fatalf("%q: took %v", words, run.Items)
			}
			if len(run.Items) > 0 {
				runs[run.Items[0]] = run
			}
		case "settle":
			s.Settle(runs[words[1]], func(i int) Verdict {
				if words[2+i] == "ok" {
					return Verdict{Finished: true}
				}
				return Verdict{NotBefore: time.Duration(number(words[2+i]))}
			})
		case "release":
			s.Release(time.Duration(number(words[1])))
		case "drop":
			s.Drop(&lower)
		default:
			t.Fatalf("unknown step %q", line)
		}
	}
}

func BenchmarkScheduler(b *testing.B) {
	s := New(func(int) bool { return false })
	var p Partition[int]
	var run Run[int]
	next := 0
	for ; next < 8192; next++ {
		s.Add(&p, uint64(next%1000), next)
	}
	for b.Loop() {
		s.Add(&p, uint64(next%1000), next)
		next++
		s.Take(&run, 1, 1)
		s.Settle(&run, func(int) Verdict { return Verdict{Finished: true} })
	}
}
