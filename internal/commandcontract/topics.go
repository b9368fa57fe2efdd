package commandcontract

import (
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/admin"
)

type description struct {
	admin.Topic
	Settings map[string]admin.Setting
}

func topicFromCreationToDeletion(s *shell) {
	name := s.topic("--set", "retention.ms=86400000", "--set", "cleanup.policy=delete")
	s.refused("exists already", "", "topic", "create", name, "--partitions", "1")
	s.refused("exists with 1 partition, not 2", "", "topic", "create", name, "--partitions", "2", "--if-not-exists")
	s.shows(s.run("topic", "create", name, "--partitions", "1", "--if-not-exists"), "left as it is")
	s.refused("invalid replication factor", "", "topic", "create", s.target.Name(s), "--partitions", "1", "--replicas", "4")
	s.shows(s.run("topic", "list"), name+" 1 3 0 0")

	s.feed("a\nb\nc\n", "produce", name)
	d := query[description](s, "topic", "describe", name)
	p := d.Partitions[0]
	if p.Start != 0 || p.LastStable != 3 || p.HighWatermark != 3 || !slices.Contains(p.ISR, p.Leader) || len(p.Replicas) != 3 {
		s.Fatalf("%+v", p)
	}
	for _, r := range p.Replicas {
		if r.InSync != slices.Contains(p.ISR, r.Node) || r.InSync && r.LogEnd != 3 {
			s.Fatalf("%+v", p)
		}
	}

	s.refused("retention.ms", "", "topic", "alter", name, "--set", "retention.ms=soon")
	s.refused(`no setting "retention"`, "", "topic", "alter", name, "--unset", "retention")
	for _, flag := range []string{"--set=retention.ms=86400", "--set=retention.bytes=1", "--set=cleanup.policy=compact", "--unset=retention.ms"} {
		s.refused("may delete some for good", "", "topic", "alter", name, flag)
	}
	s.run("topic", "alter", name, "--set", "retention.ms=172800000")
	s.run("topic", "alter", name, "--unset", "cleanup.policy", "--yes")
	table := s.run("topic", "describe", name)
	s.shows(table, "retention.ms 172800000 topic")
	s.shows(table, "cleanup.policy delete default")

	s.refused("repeat this with --yes", "", "topic", "delete", name)
	s.equal(s.run("consume", name), "a\nb\nc\n")
	s.run("topic", "delete", name, "--yes")
	for _, command := range []string{"topic describe", "topic delete --yes", "produce", "consume"} {
		s.refused("onceward topic list", "x\n", append(strings.Fields(command), name)...)
	}
}

func growingNeedsConsent(s *shell) {
	name := s.topic()
	s.run("topic", "alter", name, "--partitions", "2")
	s.feed("a\n", "produce", name)
	s.refused("before its old ones", "", "topic", "alter", name, "--partitions", "3", "--set", "retention.ms=86400000")
	s.refused("cannot shrink", "", "topic", "alter", name, "--partitions", "1")
	if d := query[description](s, "topic", "describe", name); len(d.Partitions) != 2 || d.Settings["retention.ms"].Own {
		s.Fatalf("a refused change was made: %+v", d)
	}
	s.shows(s.run("topic", "alter", name, "--partitions", "3", "--yes"), "from 2 to 3")
	s.shows(s.run("topic", "describe", name), "3 partitions")
}
