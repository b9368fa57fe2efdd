package admin

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Cluster is what one node knows of them all.
type Cluster struct {
	ID string `json:"id"`
	// Controller leads the metadata quorum, or is Unknown. In Kafka it need not be among Nodes.
	Controller int32 `json:"controller"`
	// Nodes are those that are up, by id. One that is down shows only among a partition's replicas.
	Nodes []Node `json:"nodes"`
}

// Node is a broker.
type Node struct {
	ID   int32  `json:"id"`
	Addr string `json:"addr"`
	Rack string `json:"rack,omitempty"`
}

// Cluster describes the nodes.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	resp, err := c.cluster.Metadata(ctx, []string{})
	if err != nil {
		return Cluster{}, err
	}
	described := Cluster{ID: text(resp.ClusterID), Controller: c.controller(ctx, resp.ControllerID)}
	for _, b := range resp.Brokers {
		described.Nodes = append(described.Nodes, Node{ID: b.NodeID, Addr: net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), Rack: text(b.Rack)})
	}
	slices.SortFunc(described.Nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return described, nil
}

// controller asks the quorum, since Kafka without ZooKeeper names a broker at random in its metadata.
func (c *Client) controller(ctx context.Context, named int32) int32 {
	req := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}}},
	}}
	resp, err := req.RequestWith(ctx, node{c, named})
	switch {
	case errors.Is(err, kafka.UnsupportedVersion):
		return named
	case err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 || resp.Topics[0].Partitions[0].ErrorCode != 0:
		return Unknown
	}
	return resp.Topics[0].Partitions[0].LeaderID
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
