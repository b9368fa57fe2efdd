package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/deadletter"
)

// coordinatorTopics hold the groups' offsets and the transactions. Kafka makes each at its first use.
var coordinatorTopics = []string{"__consumer_offsets", "__transaction_state"}

// Cluster is the brokers' part of a deployment.
type Cluster struct {
	Admin *admin.Client
	// Timeout is how long one question may take.
	Timeout time.Duration
	// Topics are those that carry the service's messages. Default: all.
	Topics []string
	// DedupRetention is the shortest Config.Retention among the stores, or 0 if none is known.
	DedupRetention time.Duration
}

// Check reports on the topics, and on those of the coordinators. The error is why the cluster could not be asked.
func (c Cluster) Check(ctx context.Context) ([]Finding, error) {
	listing, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	topics, err := c.Admin.Topics(listing)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, name := range c.Topics {
		if !slices.ContainsFunc(topics, func(t admin.Topic) bool { return t.Name == name }) {
			findings = append(findings, Finding{
				Failure, "topic " + name, "exists", "there is no such topic", "find its name with onceward topic list, or create it",
			})
		}
	}
	users := 0
	for _, topic := range topics {
		use, wanted := c.useOf(topic)
		if !wanted {
			continue
		}
		if !topic.Internal {
			users++
		}
		asking, cancel := context.WithTimeout(ctx, c.Timeout)
		settings, err := c.Admin.TopicSettings(asking, topic.Name)
		if cancel(); err != nil {
			return findings, err
		}
		findings = append(findings, judgeTopic(topic, settings, use, c.DedupRetention)...)
	}
	if users == 0 && len(c.Topics) == 0 {
		findings = append(findings, Finding{Warning, "cluster", "exists", "it has no topics", "create them, or give the service's --brokers"})
	}
	unsynced, err := c.checkNodes(ctx)
	return append(findings, unsynced...), err
}

// checkNodes finds the nodes of Onceward's broker that run with --no-sync. Kafka has no such setting.
func (c Cluster) checkNodes(ctx context.Context) (findings []Finding, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	cluster, err := c.Admin.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range cluster.Nodes {
		switch settings, err := c.Admin.NodeSettings(ctx, node.ID); {
		case errors.Is(err, kafka.ClusterAuthorizationFailed): // only Kafka has ACLs
		case err != nil:
			return findings, err
		case settings["onceward.no.sync"].Value == "true":
			findings = append(findings, Finding{
				Warning, fmt.Sprint("node ", node.ID), "sync",
				"it acknowledges messages before they are on disk, so a power cut of every replica loses some", "start it without --no-sync",
			})
		}
	}
	return findings, nil
}

func (c Cluster) useOf(topic admin.Topic) (_ use, wanted bool) {
	switch letters, isResolved := strings.CutSuffix(topic.Name, deadletter.ResolvedSuffix); {
	case slices.Contains(coordinatorTopics, topic.Name):
		return forState, true
	case isResolved:
		return forState, len(c.Topics) == 0 || slices.Contains(c.Topics, letters) || slices.Contains(c.Topics, topic.Name)
	case slices.Contains(c.Topics, topic.Name):
		return forMessages, true
	}
	return forUnknown, len(c.Topics) == 0 && !topic.Internal
}
