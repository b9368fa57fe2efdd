package doctor

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/admin"
)

// With these, one node may fail with no loss and no pause.
const wantReplicas, wantInSync = 3, 2

// use is what a topic is known to hold.
type use int

const (
	forUnknown use = iota
	forMessages
	// forState is for topics that keep the latest record of each key, and are meant to be compacted.
	forState
)

// topicReport judges one topic.
type topicReport struct {
	report
	topic    admin.Topic
	settings map[string]admin.Setting
}

func judgeTopic(topic admin.Topic, settings map[string]admin.Setting, use use, dedupRetention time.Duration) []Finding {
	r := topicReport{report{subject: "topic " + topic.Name}, topic, settings}
	replicas := math.MaxInt
	for _, p := range topic.Partitions {
		replicas = min(replicas, len(p.Replicas))
	}
	inSync, _ := strconv.Atoi(r.value("min.insync.replicas"))
	r.judgeReplicas(replicas)
	r.judgeMinInSync(replicas, inSync)
	r.judgePartitions(min(inSync, replicas))
	if value := r.value("unclean.leader.election.enable"); value == "false" {
		r.add(OK, "unclean-election", "only a replica that is in sync can become leader", "")
	} else {
		r.add(Failure, "unclean-election", "unclean.leader.election.enable is "+value+", so a replica that lacks acknowledged messages can become leader",
			r.set("unclean.leader.election.enable=false"))
	}
	if use != forState {
		r.judgeCleanup(use)
		r.judgeRetention(dedupRetention)
	}
	return r.findings
}

func (r *topicReport) value(name string) string {
	if s := r.settings[name]; s.Value != "" {
		return s.Value
	}
	return "not reported"
}

func (r *topicReport) set(setting string) string {
	return "onceward topic alter " + r.topic.Name + " --set " + setting
}

func (r *topicReport) judgeReplicas(replicas int) {
	const fix = "run three nodes, and give each partition three replicas: on Kafka with kafka-reassign-partitions, " +
		"or by copying the topic to a new one with onceward topic repartition"
	switch {
	case replicas < wantInSync:
		r.add(Failure, "replicas", "it has 1 replica, so the loss of one node's disk loses acknowledged messages", fix)
	case replicas < wantReplicas:
		r.add(Warning, "replicas", "it has 2 replicas, so it cannot be written safely while one node is down", fix)
	default:
		r.add(OK, "replicas", fmt.Sprintf("it has %d replicas", replicas), "")
	}
}

func (r *topicReport) judgeMinInSync(replicas, inSync int) {
	found := "min.insync.replicas is " + r.value("min.insync.replicas")
	switch {
	case inSync < wantInSync:
		fix := r.set("min.insync.replicas=2")
		if replicas < wantReplicas {
			fix = "once it has three replicas, or writes may stop: " + fix
		}
		r.add(Failure, "min-insync", found+", so a message that only the leader has can be acknowledged", fix)
	case inSync >= replicas && replicas >= wantReplicas:
		r.add(Warning, "min-insync", found+", so writes stop while any one node is down", r.set("min.insync.replicas="+strconv.Itoa(replicas-1)))
	default:
		r.add(OK, "min-insync", found, "")
	}
}

func (r *topicReport) judgePartitions(inSync int) {
	var stopped, short []int32
	for _, p := range r.topic.Partitions {
		if p.Leader == admin.Unknown || len(p.ISR) < inSync {
			stopped = append(stopped, p.ID)
		} else if len(p.ISR) < len(p.Replicas) {
			short = append(short, p.ID)
		}
	}
	fix := "start the nodes that are down, or let them catch up; onceward topic describe " + r.topic.Name + " shows which"
	switch total := len(r.topic.Partitions); {
	case len(stopped) > 0:
		r.add(Failure, "in-sync", fmt.Sprintf("%d of %d partitions, the first being %d, have no leader or too few replicas in sync to take a write",
			len(stopped), total, stopped[0]), fix)
	case len(short) > 0:
		r.add(Warning, "in-sync", fmt.Sprintf("%d of %d partitions, the first being %d, have a replica that is not in sync", len(short), total, short[0]), fix)
	default:
		r.add(OK, "in-sync", "every replica is in sync", "")
	}
}

func (r *topicReport) judgeCleanup(use use) {
	policy := r.value("cleanup.policy")
	found, fix := "cleanup.policy is "+policy, r.set("cleanup.policy=delete")
	const harm = ", which drops all but the last message of each key, read or not"
	switch {
	case !strings.Contains(policy, "compact"):
		r.add(OK, "cleanup", found, "")
	case use == forMessages:
		r.add(Failure, "cleanup", found+harm, fix)
	default:
		r.add(Warning, "cleanup", found+harm, "if each of its messages must be handled: "+fix)
	}
}

// judgeRetention has no failure for a topic that outlasts the ids: the stores hold back what they cannot vouch for.
func (r *topicReport) judgeRetention(dedupRetention time.Duration) {
	kept := admin.Retention(r.settings)
	found := "messages are kept " + span(kept)
	if dedupRetention > 0 {
		found += ", and resends are recognised " + span(dedupRetention)
	}
	switch {
	case dedupRetention > 0 && (kept == 0 || kept > dedupRetention):
		fix := "leave the store's Retention unset"
		if kept > 0 {
			fix = fmt.Sprintf("raise the store's Retention to %v", kept)
		}
		fix += ", or have the older messages deleted, if no group needs them: " +
			r.set("retention.ms="+strconv.FormatInt(dedupRetention.Milliseconds(), 10))
		r.add(Warning, "retention", found+", so a replay or a long lag leaves the older ones for a person to judge", fix)
	case kept > 0 && kept < shortRetention:
		r.add(Warning, "retention", "messages are kept "+span(kept)+", so a consumer that is down for longer loses some",
			r.set("retention.ms="+strconv.FormatInt(weekRetention.Milliseconds(), 10)))
	default:
		r.add(OK, "retention", found, "")
	}
	if size, err := strconv.ParseInt(r.value("retention.bytes"), 10, 64); err == nil && size >= 0 {
		r.add(Warning, "retention-bytes", fmt.Sprintf("retention.bytes is %d, so a backlog of more than that in a partition is deleted unread", size),
			r.set("retention.bytes=-1"))
	}
}

// A topic that keeps less than shortRetention would not outlast an outage over a weekend.
const shortRetention, weekRetention = 3 * day, 7 * day

const day = 24 * time.Hour

func span(d time.Duration) string {
	switch {
	case d == 0:
		return "for ever"
	case d > day && d%day == 0:
		return fmt.Sprintf("for %d days", d/day)
	}
	return "for " + d.String()
}
