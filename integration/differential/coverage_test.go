package differential_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// coverage is what the streams have compared.
type coverage struct {
	mu       sync.Mutex
	requests int
	versions map[kmsg.Key]map[int16]bool
	codes    map[string]map[string]bool
	excused  map[*exception]int
}

func newCoverage() *coverage {
	return &coverage{versions: map[kmsg.Key]map[int16]bool{}, codes: map[string]map[string]bool{}, excused: map[*exception]int{}}
}

func (c *coverage) add(v verdict) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests += len(v.alike)
	for _, s := range v.alike {
		if c.versions[s.key] == nil {
			c.versions[s.key], c.codes[s.key.Name()] = map[int16]bool{}, map[string]bool{}
		}
		c.versions[s.key][s.version] = true
		for _, code := range s.codes {
			c.codes[s.key.Name()][code] = true
		}
	}
	for _, e := range v.excused {
		c.excused[e]++
	}
}

func (c *coverage) missing(served map[kmsg.Key]versionRange) (missing []string) {
	for _, key := range slices.Sorted(maps.Keys(served)) {
		for v := served[key].lowest; v <= served[key].highest; v++ {
			if !c.versions[key][v] {
				missing = append(missing, fmt.Sprintf("%s v%d", key.Name(), v))
			}
		}
	}
	return missing
}

func (c *coverage) report() string {
	var text strings.Builder
	pairs := 0
	for _, name := range slices.Sorted(maps.Keys(c.codes)) {
		pairs += len(c.codes[name])
		fmt.Fprintln(&text, name, slices.Sorted(maps.Keys(c.codes[name])))
	}
	for _, e := range exceptions {
		fmt.Fprintf(&text, "excused %d times: %s %s: %s\n", c.excused[e], e.key.Name(), e.request, e.reason)
	}
	return fmt.Sprintf("%d requests got the same answer, with %d pairs of request and error code:\n%s", c.requests, pairs, &text)
}
