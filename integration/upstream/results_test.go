package upstream

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// frame starts the lines that a test binary itself prints under -test.v=test2json.
const frame = "\x16"

type outcome string

const (
	unfinished outcome = "RUN"
	passed     outcome = "PASS"
	failed     outcome = "FAIL"
	skipped    outcome = "SKIP"
)

// results holds the outcome of each test and subtest, by full name.
type results map[string]outcome

var event = regexp.MustCompile(frame + ` *(?:=== (RUN) +|--- (PASS|FAIL|SKIP): )(\S+)`)

func parse(output string) results {
	found := results{}
	for _, m := range event.FindAllStringSubmatch(output, -1) {
		found[m[3]] = outcome(m[1] + m[2])
	}
	return found
}

// faults says what keeps a suite from passing. The tests in required must have passed.
func (r results) faults(leftOut []omission, required []string) (found []string) {
	skips := map[string]bool{}
	for _, o := range leftOut {
		for _, name := range o.tests {
			if skips[name] = o.skipsItself; o.skipsItself && r[name] != skipped {
				found = append(found, fmt.Sprintf("%s is listed as skipping itself, but its outcome is %q", name, r[name]))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		switch {
		case r[name] == failed:
			found = append(found, name+" failed")
		case r[name] == unfinished:
			found = append(found, name+" did not finish")
		case r[name] == skipped && !skips[name]:
			found = append(found, name+" skipped itself, and is not listed")
		}
	}
	for _, name := range required {
		if r[name] != passed {
			found = append(found, name+" must pass")
		}
	}
	return found
}

// passes counts the tests that passed and have no subtests.
func (r results) passes() (n int) {
	parents := map[string]bool{}
	for name := range r {
		for i := range name {
			parents[name[:i]] = parents[name[:i]] || name[i] == '/'
		}
	}
	for name, o := range r {
		if o == passed && !parents[name] {
			n++
		}
	}
	return n
}

// exactly returns a pattern for -test.run or -test.skip.
func exactly(names ...string) string {
	var patterns []string
	for _, name := range names {
		patterns = append(patterns, "^"+strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^")+"$")
	}
	return strings.Join(patterns, "|")
}

func TestOnlyAWholeAndCleanRunPasses(t *testing.T) {
	const clean = "\x16=== RUN   TestA\n\x16=== RUN   TestA/x\n\x16=== RUN   TestA/y\n    --- FAIL: TestQuoted (0.00s)\n" +
		"no line end\x16--- PASS: TestA/x (0.10s)\n\x16--- SKIP: TestA/y (0.00s)\n\x16--- PASS: TestA (0.10s)\n"
	listed := []omission{{skipsItself: true, tests: []string{"TestA/y"}}}
	for want, output := range map[string]string{
		"":                     clean,
		"TestB failed":         clean + "\x16=== RUN   TestB\n\x16--- FAIL: TestB (0.00s)\n",
		"TestB did not finish": clean + "\x16=== RUN   TestB\npanic: nil\n",
		"TestA/x must pass":    strings.ReplaceAll(clean, "TestA/x", "TestA/renamed"),

		"TestB skipped itself, and is not listed":                         clean + "\x16--- SKIP: TestB (0.00s)\n",
		`TestA/y is listed as skipping itself, but its outcome is "PASS"`: strings.ReplaceAll(clean, "SKIP", "PASS"),
		`TestA/y is listed as skipping itself, but its outcome is ""`:     "\x16--- PASS: TestA/x (0.00s)\n",
	} {
		if got := strings.Join(parse(output).faults(listed, []string{"TestA/x"}), "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if n := parse(clean).passes(); n != 1 {
		t.Errorf("%d tests passed, want 1", n)
	}
}
