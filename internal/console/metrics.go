package console

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/admin"
)

const metricsType = "text/plain; version=0.0.4; charset=utf-8"

// exposition is Prometheus's text format, in which all samples of a gauge stand together.
type exposition struct {
	gauges []*gauge
	escape *strings.Replacer
}

type gauge struct {
	name string
	text bytes.Buffer
}

func (e *exposition) gauge(name, help string) *gauge {
	g := &gauge{name: "onceward_" + name}
	fmt.Fprintf(&g.text, "# HELP %s %s\n# TYPE %[1]s gauge\n", g.name, help)
	e.gauges = append(e.gauges, g)
	return g
}

func (e *exposition) label(name, value string) string {
	return name + `="` + e.escape.Replace(value) + `"`
}

func numberLabel(name string, value int32) string {
	return name + `="` + strconv.Itoa(int(value)) + `"`
}

// set leaves out a figure that is unknown.
func (g *gauge) set(value int64, labels ...string) {
	switch {
	case value == admin.Unknown:
	case len(labels) == 0:
		fmt.Fprintf(&g.text, "%s %d\n", g.name, value)
	default:
		fmt.Fprintf(&g.text, "%s{%s} %d\n", g.name, strings.Join(labels, ","), value)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// metrics has no figures about a cluster that cannot be reached, since old ones would pass for new.
func (s state) metrics() (text []byte) {
	e := exposition{escape: strings.NewReplacer(`\`, `\\`, `"`, `\"`)} // shown has left no line breaks
	reached := s.Cluster != nil && s.Failure == ""
	e.gauge("cluster_up", "Whether the last reading reached the cluster.").set(oneIf(reached))
	e.gauge("cluster_read_timestamp_seconds", "When a reading last did, or 0.").set(s.ReadAt / 1000)
	if reached {
		e.gauge("cluster_read_complete", "Whether it got answers from all listed nodes and about all groups.").set(oneIf(len(s.Problems) == 0))
		e.addCluster(s.Cluster)
		e.addTopics(s.Cluster.Topics)
		e.addGroups(s.Cluster.Groups)
	}
	for _, g := range e.gauges {
		text = append(text, g.text.Bytes()...)
	}
	return text
}

func (e *exposition) addCluster(c *cluster) {
	offline, underReplicated := c.trouble()
	e.gauge("cluster_controller", "The id of the controller.").set(int64(c.Controller))
	e.gauge("cluster_offline_partitions", "Partitions without a leader.").set(int64(offline))
	e.gauge("cluster_under_replicated_partitions", "Partitions with a replica that is out of sync.").set(int64(underReplicated))
	isUp := e.gauge("node_up", "Whether the cluster lists the node, and it answers.")
	for _, n := range c.Nodes {
		isUp.set(oneIf(n.Status == up), numberLabel("node", n.ID))
	}
}

func (e *exposition) addTopics(topics []topic) {
	leader := e.gauge("partition_leader", "The id of the node that leads.")
	start := e.gauge("partition_start_offset", "The first offset of the log.")
	high := e.gauge("partition_high_watermark", "The offset below which all in-sync replicas have the log.")
	inSync := e.gauge("replica_in_sync", "Whether the replica is in the ISR.")
	end := e.gauge("replica_log_end_offset", "The offset that the replica would write next.")
	for _, t := range topics {
		name := e.label("topic", t.Name)
		for _, p := range t.Partitions {
			number := numberLabel("partition", p.ID)
			leader.set(int64(p.Leader), name, number)
			start.set(p.Start, name, number)
			high.set(p.HighWatermark, name, number)
			for _, r := range p.Replicas {
				inSync.set(oneIf(r.InSync), name, number, numberLabel("node", r.Node))
				end.set(r.LogEnd, name, number, numberLabel("node", r.Node))
			}
		}
	}
}

func (e *exposition) addGroups(groups []group) {
	members := e.gauge("group_members", "Consumers in the group.")
	total := e.gauge("group_lag", "The sum of the group's lags.")
	committed := e.gauge("group_partition_committed_offset", "The next offset that the group is to handle.")
	lag := e.gauge("group_partition_lag", "Offsets from the committed one to the high watermark.")
	for _, g := range groups {
		if g.State == "" {
			continue
		}
		name := e.label("group", g.Name)
		members.set(int64(len(g.Members)), name)
		total.set(g.Lag, name)
		for _, o := range g.Offsets {
			labels := []string{name, e.label("topic", o.Topic), numberLabel("partition", o.Partition)}
			committed.set(o.Committed, labels...)
			lag.set(o.Lag, labels...)
		}
	}
}
