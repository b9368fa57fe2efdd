package consumer

import "github.com/onceward/onceward/consumer/internal/group"

// Partition names a partition of a topic.
type Partition struct {
	Topic  string
	Number int
}

func exported(p group.Partition) Partition { return Partition{p.Topic, int(p.Number)} }
