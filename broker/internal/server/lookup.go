package server

import (
	"cmp"
	"context"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/cluster"
)

// lookup finds what one request names.
type lookup struct {
	*Server
	ctx  context.Context
	view *quorum.View
	// sure is set once the view is known to be as recent as the request, and
	// tried once that was attempted.
	sure, tried bool
}

func (s *Server) lookup(ctx context.Context) *lookup {
	return &lookup{Server: s, ctx: ctx, view: s.Quorum.View()}
}

// topic finds a topic by id, or without one by name. Before it calls a topic
// unknown it catches up with the controller, as another node may just have created it.
func (l *lookup) topic(name string, id controller.TopicID) (*controller.Topic, error) {
	t, unknown := l.view.Topics[name], kafka.UnknownTopicOrPartition
	if id != (controller.TopicID{}) {
		t, unknown = l.view.TopicByID(id), kafka.UnknownTopicID
	}
	switch {
	case t != nil:
		return t, nil
	case l.sure:
		return nil, unknown
	case l.tried:
		return nil, kafka.LeaderNotAvailable
	}
	l.catchUp()
	return l.topic(name, id)
}

// namedTopic is topic, but tells a name that no topic can have from one that none has.
func (l *lookup) namedTopic(name string) (*controller.Topic, error) {
	if err := cluster.CheckTopicName(name); err != nil {
		return nil, err
	}
	return l.topic(name, byName)
}

// catchUp tries to make the view as recent as the request.
func (l *lookup) catchUp() {
	ctx, cancel := context.WithTimeout(l.ctx, l.Quorum.SessionTimeout)
	defer cancel()
	l.sure, l.tried = !l.view.Adrift && l.Quorum.CatchUp(ctx) == nil, true
	l.view = l.Quorum.View()
}

func (l *lookup) partitionID(name string, id controller.TopicID, index int32) (controller.PartitionID, error) {
	t, err := l.topic(name, id)
	if err != nil {
		return controller.PartitionID{}, err
	}
	if int(index) >= len(t.Partitions) && !l.tried && !l.sure {
		l.catchUp()
		return l.partitionID(name, id, index)
	}
	if index < 0 || int(index) >= len(t.Partitions) {
		return controller.PartitionID{}, kafka.UnknownTopicOrPartition
	}
	return controller.PartitionID{Topic: t.ID, Index: index}, nil
}

// partition finds this node's replica.
func (l *lookup) partition(name string, topicID controller.TopicID, index int32) (*replica.Partition, error) {
	id, err := l.partitionID(name, topicID, index)
	if err = cmp.Or(err, l.ctx.Err()); err != nil {
		return nil, err
	}
	if p := l.Replicas.Partition(id); p != nil {
		return p, nil
	}
	return nil, kafka.NotLeaderForPartition
}

// byName is the topic id of a request that gives names.
var byName controller.TopicID
