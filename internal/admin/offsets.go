package admin

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
)

const (
	asConsumer = -1
	// asDebugger is the replica id to which any replica, leading or not, tells the end of its own log.
	asDebugger    = -2
	readCommitted = 1
)

type place struct {
	topic     string
	partition int32
}

// question is one kind of ListOffsets request, and where each node's answers go.
type question struct {
	replicaID int32
	isolation int8
	at        int64
	answers   map[int32]map[place]*int64
}

func (q *question) put(node int32, where place, answer *int64) {
	if q.answers == nil {
		q.answers = map[int32]map[place]*int64{}
	}
	if q.answers[node] == nil {
		q.answers[node] = map[place]*int64{}
	}
	q.answers[node][where] = answer
}

// ReadOffsets fills in the offsets of topics, which came from Topics. It asks all nodes at once, and each
// only once: what a node does not tell within a few seconds, as when it is down, stays Unknown.
func (c *Client) ReadOffsets(ctx context.Context, topics []Topic) {
	end := question{replicaID: asDebugger, at: cluster.Latest}
	for _, t := range topics {
		for _, p := range t.Partitions {
			for i := range p.Replicas {
				end.put(p.Replicas[i].Node, place{t.Name, p.ID}, &p.Replicas[i].LogEnd)
			}
		}
	}
	c.ask(ctx, append(forLeaders(topics), end)...)
}

// readEnds is ReadOffsets without the replicas.
func (c *Client) readEnds(ctx context.Context, topics []Topic) { c.ask(ctx, forLeaders(topics)...) }

// forLeaders asks for the lowest offset first, so that the answers are in order although the log grows.
func forLeaders(topics []Topic) []question {
	start := question{replicaID: asConsumer, at: cluster.Earliest}
	stable := question{replicaID: asConsumer, at: cluster.Latest, isolation: readCommitted}
	high := question{replicaID: asConsumer, at: cluster.Latest}
	for _, t := range topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			where := place{t.Name, p.ID}
			start.put(p.Leader, where, &p.Start)
			stable.put(p.Leader, where, &p.LastStable)
			high.put(p.Leader, where, &p.HighWatermark)
		}
	}
	return []question{start, stable, high}
}

// ask puts the questions to each node in their order.
func (c *Client) ask(ctx context.Context, questions ...question) {
	nodes := map[int32]bool{}
	for _, q := range questions {
		for id := range q.answers {
			nodes[id] = true
		}
	}
	var asking sync.WaitGroup
	for id := range nodes {
		asking.Go(func() {
			for _, q := range questions {
				if len(q.answers[id]) > 0 && q.askNode(ctx, node{c, id}) != nil {
					return
				}
			}
		})
	}
	asking.Wait()
}

func (q *question) askNode(ctx context.Context, n node) error {
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for where := range q.answers[n.id] {
		byTopic[where.topic] = append(byTopic[where.topic],
			kmsg.ListOffsetsRequestTopicPartition{Partition: where.partition, CurrentLeaderEpoch: Unknown, Timestamp: q.at})
	}
	req := &kmsg.ListOffsetsRequest{ReplicaID: q.replicaID, IsolationLevel: q.isolation}
	for topic, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, n)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if answer := q.answers[n.id][place{t.Topic, p.Partition}]; answer != nil && p.ErrorCode == 0 {
				*answer = p.Offset
			}
		}
	}
	return nil
}
