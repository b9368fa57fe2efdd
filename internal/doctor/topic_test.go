package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/admin"
)

func TestJudgingATopic(t *testing.T) {
	const sound = "min.insync.replicas=2 unclean.leader.election.enable=false cleanup.policy=delete retention.ms=-1 retention.bytes=-1 "
	for name, c := range map[string]struct {
		replicas, inSync int
		leaderless       bool
		settings         string
		use              use
		dedup            time.Duration
		want             []string
	}{
		"sound":                     {replicas: 3, inSync: 3},
		"one replica":               {replicas: 1, inSync: 1, want: []string{"failure replicas"}},
		"two replicas":              {replicas: 2, inSync: 2, want: []string{"warning replicas"}},
		"all must be in sync":       {replicas: 3, inSync: 3, settings: "min.insync.replicas=3", want: []string{"warning min-insync"}},
		"a node is down":            {replicas: 3, inSync: 2, want: []string{"warning in-sync"}},
		"two nodes are down":        {replicas: 3, inSync: 1, want: []string{"failure in-sync"}},
		"no leader":                 {replicas: 3, inSync: 2, leaderless: true, want: []string{"failure in-sync"}},
		"hidden settings":           {replicas: 3, inSync: 3, settings: "min.insync.replicas= unclean.leader.election.enable=", want: []string{"failure min-insync", "failure unclean-election"}},
		"compacted, named":          {replicas: 3, inSync: 3, settings: "cleanup.policy=delete,compact", use: forMessages, want: []string{"failure cleanup"}},
		"compacted, not named":      {replicas: 3, inSync: 3, settings: "cleanup.policy=compact", want: []string{"warning cleanup"}},
		"compacted, as it must be":  {replicas: 3, inSync: 3, settings: "cleanup.policy=compact", use: forState, dedup: day},
		"outlasts the ids":          {replicas: 3, inSync: 3, settings: "retention.ms=604800000", dedup: 6 * day, want: []string{"warning retention"}},
		"lasts as long as the ids":  {replicas: 3, inSync: 3, settings: "retention.ms=604800000", dedup: 7 * day},
		"keeps for the largest int": {replicas: 3, inSync: 3, settings: "retention.ms=9223372036854775807", dedup: day, want: []string{"warning retention"}},
		"keeps nothing":             {replicas: 3, inSync: 3, settings: "retention.ms=0", want: []string{"warning retention"}},
	} {
		settings := map[string]admin.Setting{}
		for pair := range strings.FieldsSeq(sound + c.settings) {
			key, value, _ := strings.Cut(pair, "=")
			settings[key] = admin.Setting{Value: value}
		}
		weak := admin.Partition{ID: 1, Leader: 1, Replicas: make([]admin.Replica, c.replicas), ISR: make([]int32, c.inSync)}
		if c.leaderless {
			weak.Leader = admin.Unknown
		}
		topic := admin.Topic{Name: "orders", Partitions: []admin.Partition{{Leader: 1, Replicas: make([]admin.Replica, 3), ISR: make([]int32, 3)}, weak}}
		var got []string
		for _, f := range judgeTopic(topic, settings, c.use, c.dedup) {
			if f.Level != OK {
				got = append(got, string(f.Level)+" "+f.Check)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}
