package commandcontract

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/admin"
)

func groupLagAndReset(s *shell) {
	name, group := s.topic(), s.target.Name(s)
	var lines strings.Builder
	for hours := 5; hours > 0; hours-- {
		fmt.Fprintf(&lines, `{"value":%d,"time":%q}`+"\n", hours, time.Now().Add(-time.Duration(hours)*time.Hour).Format(time.RFC3339))
	}
	s.feed(lines.String(), "produce", name, "--json")
	s.refused("onceward group list", "", "group", "describe", group)
	s.equal(s.run("consume", name, "--group", group, "--limit", "2"), "5\n4\n")
	isAt := func(offset int64) {
		s.Helper()
		want := admin.GroupOffset{Topic: name, Committed: offset, HighWatermark: 5, Lag: 5 - offset}
		if g := query[admin.Group](s, "group", "describe", group); len(g.Offsets) != 1 || g.Offsets[0] != want || g.Lag != want.Lag {
			s.Fatalf("got %+v, want %+v", g, want)
		}
	}
	isAt(2)
	s.shows(s.run("group", "list"), group+" Empty 0 3 "+name)
	s.shows(s.refused("repeat this with --yes", "", "group", "reset", group, "--to", "earliest"), name+" 0 2 0 repeats 2 offsets")
	s.refused("runs from offset 0 to 5", "", "group", "reset", group, "--to", "6", "--yes")
	isAt(2)
	for _, step := range []struct {
		flag string
		want int64
	}{{"--to=latest", 5}, {"--by=-1", 4}, {"--by=-9", 0}, {"--by=9", 5}, {"--to=earliest", 0}, {"--to=1m", 5}, {"--to=1d", 0}, {"--to=1", 1}, {"--to=150m", 3}} {
		s.run("group", "reset", group, step.flag, "--yes")
		isAt(step.want)
	}
	s.run("topic", "alter", name, "--partitions", "2", "--yes")
	s.feed("d=in a partition without an offset\n", "produce", name, "--key-separator", "=")
	table := s.run("group", "describe", group)
	s.shows(table, name+" 0 3 5 2 - "+name+" 1 - 1 1 -")
	s.shows(s.run("group", "list"), group+" Empty 0 3 "+name)
	s.refused("repeat this with --yes", "", "group", "delete", group)
	s.run("group", "delete", group, "--yes")
	s.refused("onceward group list", "", "group", "describe", group)
}

func activeGroupIsLeftAlone(s *shell) {
	const clientID = "till\x1b[2J<b>"
	name, group := s.topic(), s.target.Name(s)
	s.feed("a\nb\n", "produce", name)
	c, err := consumer.New(consumer.Config{Brokers: s.target.Addrs, GroupID: group, Topics: []string{name}, Dialer: &kafka.Dialer{ClientID: clientID}})
	s.must(err)
	defer func() { s.must(c.Close()) }()
	m, err := c.Fetch(s.ctx)
	s.must(err)
	s.must(c.Commit(s.ctx, m))

	s.refused("Stop the group's consumers first", "", "group", "reset", group, "--to", "latest", "--yes")
	s.refused("Stop the group's consumers first", "", "group", "delete", group, "--yes")
	client, err := admin.New(s.target.Addrs, nil)
	s.must(err)
	defer client.Close()
	// As if the member had joined after the command had looked.
	if err := client.MoveGroup(s.ctx, group, []admin.Move{{Topic: name, To: 2}}); !errors.Is(err, kafka.NonEmptyGroup) {
		s.Fatalf("the coordinator answered %v", err)
	}
	if cluster, err := client.Cluster(s.ctx); err != nil || len(cluster.Nodes) != 3 || cluster.Controller == admin.Unknown {
		s.Fatalf("%+v, %v", cluster, err)
	}

	g := query[admin.Group](s, "group", "describe", group)
	if g.State != "Stable" || g.Lag != 1 || len(g.Members) != 1 || g.Members[0].ClientID != clientID || g.Offsets[0].Member != g.Members[0].ID {
		s.Fatalf("%+v", g)
	}
	table := s.run("group", "describe", group)
	s.shows(table, ` till\x1b[2J<b> `)
	s.shows(table, name+":0")
	if strings.Contains(table, "\x1b") {
		s.Errorf("a terminal would act on %q", table)
	}
}
