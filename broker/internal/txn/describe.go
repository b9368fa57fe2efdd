package txn

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
)

// Kafka's names for the states of a transactional id.
const (
	stateEmpty          = "Empty"
	stateOngoing        = "Ongoing"
	statePrepareCommit  = "PrepareCommit"
	statePrepareAbort   = "PrepareAbort"
	stateCompleteCommit = "CompleteCommit"
	stateCompleteAbort  = "CompleteAbort"
)

// KnownState reports whether Kafka has a state of that name. The last two never show here.
func KnownState(name string) bool {
	switch name {
	case stateEmpty, stateOngoing, statePrepareCommit, statePrepareAbort, stateCompleteCommit, stateCompleteAbort, "PrepareEpochFence", "Dead":
		return true
	}
	return false
}

// Description is what operators see of a transactional id.
type Description struct {
	ID, State string
	Producer  Producer
	Timeout   time.Duration
	// Began is when its latest transaction did, in Unix milliseconds, or -1.
	Began int64
	// Partitions are those that have yet to get a marker. They must not be changed.
	Partitions []controller.PartitionID

	// marked is the producer id that those markers will name.
	marked int64
}

func (s *state) describe(id string) Description {
	d := Description{id, stateEmpty, s.Producer, s.Timeout, s.Began, s.Partitions, s.Marked.ID}
	switch {
	case s.Phase == ongoing:
		d.State, d.marked = stateOngoing, s.Producer.ID
	case s.Phase == decided && s.Commit:
		d.State = statePrepareCommit
	case s.Phase == decided:
		d.State = statePrepareAbort
	case s.Phase == completed && s.Commit:
		d.State = stateCompleteCommit
	case s.Phase == completed:
		d.State = stateCompleteAbort
	}
	if d.Began == 0 {
		d.Began = -1
	}
	return d
}

// List returns the ids that this node coordinates, or an error while it loads any.
func (c *Coordinator) List() (found []Description, err error) {
	for i := range c.shards {
		if found, err = c.shards[i].appendIDs(found); err != nil && !errors.Is(err, kafka.NotCoordinatorForGroup) {
			return nil, err
		}
	}
	return found, nil
}

func (s *shard) appendIDs(found []Description) ([]Description, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, _, err := s.ready()
	if err != nil {
		return found, err
	}
	for id, e := range t.entries {
		if e.state != nil {
			found = append(found, e.state.describe(id))
		}
	}
	return found, nil
}

// Describe fails with kafka.TransactionalIDNotFound if there is no such id.
func (c *Coordinator) Describe(id string) (Description, error) {
	if id == "" {
		return Description{}, kafka.InvalidRequest
	}
	s := &c.shards[controller.ShardOf(id)]
	s.mu.Lock()
	defer s.mu.Unlock()
	t, _, err := s.ready()
	if err != nil {
		return Description{}, err
	}
	if e := t.entries[id]; e != nil && e.state != nil {
		return e.state.describe(id), nil
	}
	return Description{}, kafka.TransactionalIDNotFound
}
