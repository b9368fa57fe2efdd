package console

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/admin"
)

const unknown = admin.Unknown

// healthy has two nodes, one partition that node 1 leads, and one group.
func healthy(lag int64) reading {
	return reading{
		cluster: admin.Cluster{Controller: 2, Nodes: []admin.Node{{ID: 1, Addr: "a:1"}, {ID: 2, Addr: "b:2"}}},
		topics: []admin.Topic{{Name: "orders", Partitions: []admin.Partition{{
			Leader: 1, HighWatermark: 9, Replicas: []admin.Replica{{Node: 1, InSync: true, LogEnd: 10}, {Node: 2, InSync: true, LogEnd: 9}},
		}}}},
		groups: []admin.Group{{Name: "billing", State: "Empty", Lag: lag}},
	}
}

func afterAll(readings ...reading) state {
	s := firstState(time.Second)
	for i, r := range readings {
		s = s.after(r, time.Unix(int64(i+1), 0))
	}
	return s
}

func TestHealthAndMetricsSayWhatTheLastReadingFound(t *testing.T) {
	for name, c := range map[string]struct {
		change      func(r *reading, p *admin.Partition)
		health      string
		have, avoid string
	}{
		"all is well": {func(*reading, *admin.Partition) {}, "200 ok", `onceward_replica_log_end_offset{topic="orders",partition="0",node="1"} 10`, "up 0"},
		"unreachable": {
			func(r *reading, _ *admin.Partition) { r.failure = errors.New("a\nb") },
			"503 unreachable: a; b", "onceward_cluster_read_timestamp_seconds 1\n", "orders",
		},
		"a follower is down": {
			func(r *reading, p *admin.Partition) {
				r.cluster.Nodes, p.Replicas[1] = r.cluster.Nodes[:1], admin.Replica{Node: 2, LogEnd: unknown}
			},
			"200 degraded", `onceward_node_up{node="2"} 0`, `end_offset{topic="orders",partition="0",node="2"}`,
		},
		"the leader is silent": {
			func(_ *reading, p *admin.Partition) { p.HighWatermark, p.Replicas[0].LogEnd = unknown, unknown },
			"503 offline", "onceward_cluster_read_complete 0", "high_watermark{",
		},
		"there is no leader": {
			func(_ *reading, p *admin.Partition) { p.Leader = unknown },
			"503 offline", "onceward_cluster_offline_partitions 1", "leader{",
		},
		"a coordinator is silent": {
			func(r *reading, _ *admin.Partition) { r.groups, r.missed = nil, errors.New("late") },
			"200 ok", "onceward_cluster_read_complete 0", "billing",
		},
	} {
		r := healthy(3)
		c.change(&r, &r.topics[0].Partitions[0])
		s := afterAll(healthy(3), r)
		if got := fmt.Sprintln(s.health()); !strings.HasPrefix(got, c.health) {
			t.Errorf("%s: health is %q, want %q", name, got, c.health)
		}
		if got := string(s.metrics()); !strings.Contains(got, c.have) || strings.Contains(got, c.avoid) {
			t.Errorf("%s: want %q and no %q in\n%s", name, c.have, c.avoid, got)
		}
	}
	if code, _ := afterAll().health(); code != http.StatusServiceUnavailable {
		t.Errorf("health before any reading is %d", code)
	}
}

func TestHistoryHasAGapForEachReadingThatMissedTheGroup(t *testing.T) {
	missed, deleted := healthy(0), healthy(0)
	missed.groups, missed.missed, deleted.groups = nil, errors.New("late"), nil
	s := afterAll(healthy(5), reading{failure: errors.New("down")}, missed, healthy(7))
	if got := s.Cluster.Groups[0].History; !slices.Equal(got, []int64{5, unknown, unknown, 7}) || len(s.Times) != 4 {
		t.Errorf("history is %v, at %v", got, s.Times)
	}
	if groups := s.after(deleted, time.Now()).Cluster.Groups; len(groups) != 0 {
		t.Errorf("a deleted group stays: %v", groups)
	}
}

func TestWhatIsRememberedIsBounded(t *testing.T) {
	withSpare := healthy(0)
	withSpare.cluster.Nodes = append(withSpare.cluster.Nodes, admin.Node{ID: 3, Addr: "c:3"})
	s := afterAll(withSpare, healthy(1))
	if n := s.Cluster.Nodes[2]; n.Status != down || n.Addr != "c:3" {
		t.Errorf("a node that has just left is %+v", n)
	}
	for lag := range int64(historyLength) {
		s = s.after(healthy(2+lag), time.Now())
	}
	if history := s.Cluster.Groups[0].History; len(history) != historyLength || history[0] != 2 || len(s.Times) != historyLength || len(s.Cluster.Nodes) != 2 {
		t.Errorf("history %v, %d times, nodes %v", history, len(s.Times), s.Cluster.Nodes)
	}
	if lines := summarise(errors.New("1\n2\n3\n4\n5\n6\n7")); len(lines) != maxProblems+1 || lines[maxProblems] != "and 2 more" {
		t.Errorf("problems are %q", lines)
	}
}

func FuzzANameIsShownWholeAndHarmless(f *testing.F) {
	for _, name := range []string{"café", `<b a="1">`, "\x1b[31m\n", `\x1b`, `\"`, "\xff", "\u202e"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		text := Shown(name)
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(text, `"`, `\"`) + `"`)
		if err != nil || back != name || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
			t.Errorf("%q is shown as %q, which reads back as %q, %v", name, text, back, err)
		}
	})
}
