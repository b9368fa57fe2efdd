package producer

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
)

// newTopicGrace is how long brokers may deny a topic before we believe them.
// One that was just created takes a moment to reach them all.
const newTopicGrace = time.Second

// topic is a topic that has been seen to exist.
type topic struct {
	name string
	// current numbers the partitions that it has now: 0, 1, 2, ... It is nil once
	// the topic is deleted. It is replaced under p.mu, and never changed.
	current atomic.Pointer[[]int]

	id         [16]byte
	partitions []*partition // every one it ever had, since each holds its sequence
	deniedAt   time.Time    // since when brokers have denied it, or zero
	turn       int          // where messages without a key are going
	roundEnds  int64        // at this value of each partition's keyless
}

func (t *topic) numbers() []int {
	if numbers := t.current.Load(); numbers != nil {
		return *numbers
	}
	return nil
}

// existing returns the topic unless it is unknown or deleted.
func (p *Producer) existing(name string) *topic {
	if t := (*p.topics.Load())[name]; t != nil && t.current.Load() != nil {
		return t
	}
	return nil
}

// adopt brings t into line with fresh metadata. It needs p.mu.
func (p *Producer) adopt(t *topic, known *cluster.Topic) {
	t.deniedAt = time.Time{}
	had := len(t.numbers())
	if known.ID != t.id {
		t.id, had = known.ID, 0
		for _, part := range t.partitions {
			part.recreated()
		}
	}
	for i, where := range known.Partitions {
		if i == len(t.partitions) {
			part := &partition{lane: lane{identity: p.identity, transactional: p.session != nil}, topic: t, index: int32(i)}
			t.partitions, p.partitions = append(t.partitions, part), append(p.partitions, part)
		}
		t.partitions[i].follow(where.Leader)
	}
	count := len(known.Partitions)
	if count <= had {
		return
	}
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i], t.partitions[i].keyless = i, 0
	}
	t.current.Store(&numbers)
	t.turn, t.roundEnds = 0, 0
	p.abortAll(t.partitions[count:], errShrunk(count))
}

func errShrunk(partitions int) error {
	return fmt.Errorf("the topic was re-created with %d partitions: %w", partitions, kafka.UnknownTopicOrPartition)
}

// deny takes a broker's word that t does not exist. It needs p.mu.
func (p *Producer) deny(t *topic) {
	if t.deniedAt.IsZero() {
		t.deniedAt = time.Now()
	}
	if time.Since(t.deniedAt) > newTopicGrace {
		t.current.Store(nil)
		p.abortAll(t.partitions, errTopicDeleted)
	}
}

func (p *Producer) abortAll(parts []*partition, cause error) {
	for _, part := range parts {
		part.abort(cause)
		p.settle(part)
	}
}
