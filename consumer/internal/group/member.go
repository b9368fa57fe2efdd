// Package group is a member of a consumer group under Kafka's classic protocol.
// It joins, sends heartbeats and commits offsets on behalf of an Owner.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// Partition names a partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Checkpoints are a group's offsets by partition.
type Checkpoints map[Partition]progress.Checkpoint

// Owner works on the partitions. Its methods are called from several
// goroutines, and all but Drain must return promptly.
type Owner interface {
	// Assigned starts a generation: these are now all the owner's partitions,
	// with what the group has stored for each.
	Assigned(Checkpoints)
	// Confirmed says that the coordinator will not expel the member before until.
	Confirmed(until time.Time)
	// Drain announces a rebalance. The owner starts nothing more until Assigned,
	// and returns once its work is committed, or within Config.RebalanceTimeout.
	// Heartbeats and commits go on meanwhile.
	Drain(ctx context.Context)
	// Lost says that others may own all the partitions by now.
	Lost()
	// Unreachable says that no broker answered just now.
	Unreachable(err error)
	// Uncommitted returns the progress that is not yet stored, and a function
	// to call once it is.
	Uncommitted() (checkpoints Checkpoints, stored func())
}

// Config describes a member. Every field must be set.
type Config struct {
	GroupID          string
	Topics           []string
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	// RefreshInterval is how often to look for new partitions.
	RefreshInterval time.Duration
	Cluster         *cluster.Client
	Logger          *slog.Logger
}

// Member is one member of a group.
type Member struct {
	config Config
	owner  Owner
	id     string

	// A broker serves a connection one request at a time, so a commit that
	// waits for replication would hold up heartbeats if they shared one.
	control, offsets link

	soon, now    chan struct{}
	omitMetadata bool
}

// generation is the time from one rebalance to the next.
type generation struct {
	number     int32
	partitions []Partition
	counts     map[string]int // of partitions by topic, as known when joining
}

// New returns a member that has not joined yet.
func New(config Config, owner Owner) *Member {
	c := newCoordinator(config, owner)
	return &Member{
		config:  config,
		owner:   owner,
		control: link{coordinator: c},
		offsets: link{coordinator: c},
		soon:    make(chan struct{}, 1),
		now:     make(chan struct{}, 1),
	}
}

// Run stays in the group, through any outage, until ctx ends or the brokers
// refuse something for good. Then it leaves, and returns nil or that refusal.
func (m *Member) Run(ctx context.Context) error {
	defer m.offsets.hangUp()
	defer m.control.hangUp()
	defer m.leave(ctx)
	defer m.owner.Lost()

	for pause := newPause(); ; {
		g, err := m.join(ctx)
		if err == nil {
			pause.Reset()
			err = m.serve(ctx, g)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
		case expelled(err):
			if errors.Is(err, kafka.UnknownMemberId) {
				m.id = ""
			}
			m.owner.Lost()
			m.config.Logger.Warn("the group went on without this member; joining again", "error", err)
			_ = pause.Wait(ctx)
		default:
			return fmt.Errorf("group %q: %w", m.config.GroupID, err)
		}
	}
}

// expelled reports whether err says that the member's generation is over.
func expelled(err error) bool {
	return errors.Is(err, kafka.UnknownMemberId) || errors.Is(err, kafka.IllegalGeneration) ||
		errors.Is(err, kafka.RebalanceInProgress)
}

// serve returns nil once the owner has drained for a rebalance.
func (m *Member) serve(ctx context.Context, g generation) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	rebalance := make(chan struct{}, 1)

	tasks.Go(func() { end(m.heartbeat(ctx, g, rebalance)) })
	tasks.Go(func() { end(m.watchTopics(ctx, g, rebalance)) })
	stored, err := m.fetchOffsets(ctx, g.partitions)
	if err != nil {
		end(err)
		return context.Cause(ctx)
	}
	m.config.Logger.Debug("joined the group", "generation", g.number, "member", m.id, "partitions", g.partitions)
	m.owner.Assigned(stored)
	tasks.Go(func() { end(m.commitLoop(ctx, g)) })

	select {
	case <-rebalance:
		m.owner.Drain(ctx)
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// persist repeats try until it succeeds, fails for good or ctx ends.
func (m *Member) persist(ctx context.Context, what string, try func() error) error {
	const patience = 5 * time.Second // a failover is over sooner, and not worth a warning
	warnAt := time.Now().Add(patience)
	for pause := newPause(); ; {
		err := try()
		if err == nil {
			return nil
		}
		if !wire.Retriable(err) || pause.Wait(ctx) != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		if time.Now().After(warnAt) {
			m.config.Logger.Warn("cannot "+what+"; still trying", "error", err)
			warnAt = time.Now().Add(6 * patience)
		}
	}
}

func newPause() *retry.Backoff { return retry.New(5*time.Millisecond, 500*time.Millisecond) }

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
