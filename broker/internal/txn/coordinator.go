// Package txn coordinates transactions. The decision, the markers and the
// completion are replicated in turn, so a new coordinator can finish what an old one began.
//
// state.go decides, without I/O. A shard (shard.go) is one partition of the transactions
// topic, and a term is its leadership by this node. coordinator.go joins the two.
package txn

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

const (
	maxID      = 1024
	maxTimeout = 15 * time.Minute
	// patience is how long a request waits for the transaction before it, and for markers.
	patience = 5 * time.Second
)

// Mark writes a marker to each partition that still exists, and returns nil once all are
// replicated. It must stop once current is false: the next transaction may then have begun.
type Mark func(ctx context.Context, e replica.Ending, partitions []controller.PartitionID, current func() bool) error

// Coordinator serves the transactional ids whose partition this node leads.
type Coordinator struct {
	shards [controller.Shards]shard
	mark   Mark
	pacer  beat.Pacer

	// running ends with Run.
	running context.Context
	stop    context.CancelFunc
}

// New takes a function that returns this node's replica of a partition of the transactions topic, or nil.
func New(find func(index int32) *replica.Partition, mark Mark, logger *slog.Logger) *Coordinator {
	c := &Coordinator{mark: mark, pacer: beat.NewPacer()}
	c.running, c.stop = context.WithCancel(context.Background())
	for i := range c.shards {
		c.shards[i].find, c.shards[i].logger = func() *replica.Partition { return find(int32(i)) }, logger
	}
	return c
}

// Run aborts transactions that time out and finishes those that are decided, until ctx ends.
// From then on no call waits for a write to replicate.
func (c *Coordinator) Run(ctx context.Context, tick time.Duration) {
	var work sync.WaitGroup
	defer work.Wait()
	defer c.stop()
	for ctx.Err() == nil {
		loading, calm := false, true
		for i := range c.shards {
			due, more, quiet := c.shards[i].due(time.Now())
			loading, calm = loading || more, calm && quiet
			for _, h := range due {
				work.Go(func() {
					defer h.release()
					_ = c.tidy(ctx, h) // what fails is due again
				})
			}
		}
		if !loading {
			c.pacer.Wait(ctx, tick, calm)
		}
	}
}

// Stir tells Run that leaders may have changed.
func (c *Coordinator) Stir() { c.pacer.Stir() }

func (c *Coordinator) tidy(ctx context.Context, h held) error {
	if h.state == nil || h.state.Phase != ongoing && h.state.Phase != decided {
		return h.save(ctx, nil, true)
	}
	return c.settle(ctx, h)
}

// settle leaves the id with no transaction that is overdue or only half ended.
func (c *Coordinator) settle(ctx context.Context, h held) error {
	if now := time.Now(); h.state.overdue(now) {
		if err := h.save(ctx, new(h.state.expire(rand.Int64(), now)), true); err != nil {
			return err
		}
	}
	s := *h.state
	if s.Phase != decided {
		return nil
	}
	marking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ending := replica.Ending{
		Marker:     record.Marker{Commit: s.Commit, CoordinatorEpoch: h.term.Epoch()},
		ProducerID: s.Marked.ID, Epoch: s.Marked.Epoch, Decision: h.offset,
	}
	if c.mark(marking, ending, s.Partitions, h.current) != nil {
		return kafka.ConcurrentTransactions
	}
	// If this is lost, so is all that follows it, and the markers are written again.
	return h.save(ctx, new(s.complete()), false)
}

// change replicates what step makes of an id's state, which is nil only with create.
func (c *Coordinator) change(ctx context.Context, id string, create bool, step func(s *state, now time.Time) (state, error)) (Producer, error) {
	if id == "" || len(id) > maxID {
		return nobody, kafka.InvalidRequest
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h, err := c.shards[controller.ShardOf(id)].hold(waiting, id, create)
	if err != nil {
		return nobody, err
	}
	defer h.release()
	if h.state != nil {
		err = c.settle(ctx, h)
	} else if !create {
		err = kafka.InvalidProducerIDMapping
	}
	if err != nil {
		return nobody, err
	}
	next, err := step(h.state, time.Now())
	if err == nil && !reflect.DeepEqual(h.state, &next) {
		// A client that leaves must not make the whole shard load again.
		err = h.save(c.running, &next, true)
	}
	if err != nil {
		return nobody, err
	}
	c.pacer.Stir()
	_ = c.settle(ctx, h) // the outcome is fixed, and Run goes on trying
	return next.Producer, nil
}

// Init gives the id to a new producer, or a new epoch to its present one.
// caller is {-1, -1} for a new one.
func (c *Coordinator) Init(ctx context.Context, id string, caller Producer, timeout time.Duration) (Producer, error) {
	if id != "" && (timeout <= 0 || timeout > maxTimeout) {
		return nobody, kafka.InvalidTransactionTimeout
	}
	for {
		aborted := false
		p, err := c.change(ctx, id, true, func(s *state, now time.Time) (state, error) {
			if s == nil {
				return fresh(rand.Int64(), timeout, now), nil
			}
			aborted = s.Phase == ongoing
			return s.init(caller, timeout, rand.Int64(), now)
		})
		if err != nil || !aborted {
			return p, err
		}
	}
}

// Enrolment asks that partitions be part of a producer's transaction.
type Enrolment struct {
	ID         string
	Producer   Producer
	Partitions []controller.PartitionID
	Mode       Mode
}

// Mode is how a partition comes to be enrolled.
type Mode int

const (
	// Explicit is a client's own request.
	Explicit Mode = iota
	// Verify is a write of such a client, and only checks that it has asked.
	Verify
	// Implicit is a write under KIP-890.
	Implicit
)

// Enroll returns nil if the partitions will get the transaction's marker.
func (c *Coordinator) Enroll(ctx context.Context, e Enrolment) error {
	_, err := c.change(ctx, e.ID, false, func(s *state, now time.Time) (state, error) {
		return s.enroll(e, now)
	})
	return err
}

// End commits or aborts, and returns the producer for the next transaction. As a
// rule the markers are replicated by then, so a reader sees the outcome at once.
func (c *Coordinator) End(ctx context.Context, id string, caller Producer, commit, bump bool) (Producer, error) {
	return c.change(ctx, id, false, func(s *state, now time.Time) (state, error) {
		return s.end(caller, commit, bump, rand.Int64(), now)
	})
}

// Search names a producer, and a partition of the transactions topic that may have its id.
type Search struct {
	ProducerID int64
	Shard      int
}

// Abort ends the producer's open transaction as a time-out would, if the shard has it. It fails unless this
// node leads the shard, and with kafka.ConcurrentTransactions while a commit of that producer lacks markers.
func (c *Coordinator) Abort(ctx context.Context, in Search) error {
	if in.Shard < 0 || in.Shard >= len(c.shards) {
		return kafka.InvalidRequest
	}
	ids, err := c.shards[in.Shard].appendIDs(nil)
	i := slices.IndexFunc(ids, func(d Description) bool {
		return d.marked == in.ProducerID && (d.State == stateOngoing || d.State == statePrepareCommit)
	})
	if i < 0 {
		return err
	}
	_, err = c.change(ctx, ids[i].ID, false, func(s *state, now time.Time) (state, error) {
		if s.Phase != ongoing {
			return *s, nil
		}
		return s.cancel(rand.Int64(), now), nil
	})
	return err
}
