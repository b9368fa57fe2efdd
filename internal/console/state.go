package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/printable"
)

const (
	// historyLength is how many readings a group's chart spans.
	historyLength = 300
	// maxProblems is how many of a reading's problems are spelled out.
	maxProblems = 5
)

// state is what the page draws, and is not changed once made. Its text is safe for a
// terminal, its times are Unix milliseconds, and admin.Unknown stands for a missing figure.
type state struct {
	Interval int64 `json:"interval"`
	// ReadAt is when Cluster was read. That is nil until the first success, and out of date while Failure is set.
	ReadAt  int64    `json:"readAt"`
	Cluster *cluster `json:"cluster"`
	Failure string   `json:"failure"`
	// Problems say what is missing from Cluster.
	Problems []string `json:"problems"`
	// Times are those of the last readings, failed or not. Each group's history ends with them.
	Times []int64 `json:"times"`
}

type cluster struct {
	ID     string  `json:"id"`
	Nodes  []node  `json:"nodes"`
	Topics []topic `json:"topics"`
	Groups []group `json:"groups"`
	// GroupsMissed means that there may be more groups.
	GroupsMissed bool `json:"groupsMissed"`
	// Controller need not be among Nodes.
	Controller int32 `json:"controller"`
}

type topic struct {
	Name       string      `json:"name"`
	Internal   bool        `json:"internal"`
	Partitions []partition `json:"partitions"`
}

type partition struct {
	ID            int32     `json:"id"`
	Leader        int32     `json:"leader"`
	Start         int64     `json:"start"`
	HighWatermark int64     `json:"highWatermark"`
	Replicas      []replica `json:"replicas"`
}

type replica struct {
	Node   int32 `json:"node"`
	InSync bool  `json:"inSync"`
	LogEnd int64 `json:"end"`
}

func firstState(interval time.Duration) state {
	return state{Interval: interval.Milliseconds(), Problems: []string{}}
}

// after returns the state that r leads to.
func (s state) after(r reading, now time.Time) state {
	s.Times, s.Failure, s.Problems = extend(s.Times, now.UnixMilli()), "", []string{}
	var before cluster
	if s.Cluster != nil {
		before = *s.Cluster
	}
	if r.failure != nil {
		s.Failure = strings.Join(summarise(r.failure), "; ")
		if s.Cluster != nil {
			before.Groups = withGap(before.Groups)
			s.Cluster = &before
		}
		return s
	}
	s.ReadAt = now.UnixMilli()
	s.Cluster = &cluster{
		ID: Shown(r.cluster.ID), Controller: r.cluster.Controller, GroupsMissed: r.missed != nil,
		Nodes: nodesOf(r, before.Nodes), Topics: convert(r.topics, topicOf), Groups: groupsOf(r, before.Groups),
	}
	for _, n := range s.Cluster.Nodes {
		if n.Status == silent {
			s.Problems = append(s.Problems, fmt.Sprintf("Node %d is listed as up, but told none of its offsets.", n.ID))
		}
	}
	if r.missed != nil {
		s.Problems = append(s.Problems, summarise(r.missed)...)
	}
	return s
}

func topicOf(t admin.Topic) topic {
	return topic{Shown(t.Name), t.Internal, convert(t.Partitions, func(p admin.Partition) partition {
		return partition{p.ID, p.Leader, p.Start, p.HighWatermark, convert(p.Replicas, func(r admin.Replica) replica {
			return replica{r.Node, r.InSync, r.LogEnd}
		})}
	})}
}

func (p partition) inSync() (n int) {
	for _, r := range p.Replicas {
		if r.InSync {
			n++
		}
	}
	return n
}

// trouble counts the partitions without a leader, and those with a replica that is out of sync.
func (c *cluster) trouble() (offline, underReplicated int) {
	for _, t := range c.Topics {
		for _, p := range t.Partitions {
			if p.Leader == admin.Unknown {
				offline++
			}
			if p.inSync() < len(p.Replicas) {
				underReplicated++
			}
		}
	}
	return offline, underReplicated
}

// extend returns a copy of history that ends with sample, within historyLength.
func extend(history []int64, sample int64) []int64 {
	return slices.Concat(history[max(0, len(history)-historyLength+1):], []int64{sample})
}

// convert never returns nil, which JSON would give as null.
func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i := range list {
		converted[i] = each(list[i])
	}
	return converted
}

// Shown makes a name printable. It doubles backslashes, since two names that came out the same would spoil a whole scrape.
func Shown(name string) string { return printable.Text(strings.ReplaceAll(name, `\`, `\\`)) }

// summarise returns the first few different lines of err.
func summarise(err error) []string {
	lines := slices.Compact(strings.Split(err.Error(), "\n"))
	if len(lines) > maxProblems {
		lines = append(lines[:maxProblems], fmt.Sprintf("and %d more", len(lines)-maxProblems))
	}
	return convert(lines, Shown)
}
