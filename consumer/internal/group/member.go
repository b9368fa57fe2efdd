// Package group is a member of a consumer group under Kafka's classic protocol.
// It joins, sends heartbeats and commits offsets on behalf of an Owner.
//
// Member.Run goes from one generation to the next: it joins (join.go), divides the
// partitions if it is the leader (strategy.go), and then serves, with a goroutine
// each for heartbeats, commits (offsets.go) and new partitions (topics.go).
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
	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/internal/wire"
)

// Checkpoints are a group's offsets by partition.
type Checkpoints map[Partition]progress.Checkpoint

// Identity is what a coordinator checks before it takes a member's offsets.
type Identity struct {
	MemberID   string
	Generation int32
}

// Assignment is a member's part in one generation.
type Assignment struct {
	Identity
	// Stored holds all the member's partitions, with what the group has for each.
	Stored Checkpoints
	// Leaving are those that it owned before, and that nobody gets until
	// Owner.Release has returned. Any others that it owned may have new owners.
	Leaving []Partition
	// FirstCounts are the numbers of partitions by topic when the member first joined.
	FirstCounts map[string]int
}

// Owner works on the partitions. Assigned, Release, Drain and Lost are called
// one at a time, the first three while heartbeats go on, and should return within
// Config.RebalanceTimeout. The others must return promptly.
type Owner interface {
	// Assigned starts a generation.
	Assigned(Assignment)
	// Release gives partitions up once their work is committed.
	Release(ctx context.Context, partitions []Partition)
	// Drain announces a rebalance. If it is eager, or the owner so chooses, the
	// owner starts nothing more until Assigned, and returns true once its work is committed.
	Drain(ctx context.Context, eager bool) (drained bool)
	// Lost says that others may own all the partitions by now.
	Lost()

	// Owned returns the partitions that the owner holds.
	Owned() []Partition
	// Confirmed says that the coordinator will not expel the member before until.
	Confirmed(until time.Time)
	// Failed says that an exchange with the coordinator failed, and will be tried again.
	Failed()
	// Unreachable says that no broker answered just now.
	Unreachable(err error)
	// Uncommitted returns the progress that is not yet stored, and a function
	// to call with the partitions for which it then is.
	Uncommitted() (checkpoints Checkpoints, stored func([]Partition))
}

// Config describes a member. Every field but InstanceID must be set.
type Config struct {
	GroupID          string
	InstanceID       string // of a static member
	Topics           []string
	Strategies       []string // in order of preference
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	// RefreshInterval is how often to look for new partitions.
	RefreshInterval time.Duration
	Cluster         *cluster.Client
	Logger          *slog.Logger
}

// Member is one member of a group.
type Member struct {
	config      Config
	owner       Owner
	id          string
	instance    *string // nil unless the member is static
	lastJoined  int32   // generation
	firstCounts map[string]int

	// A broker serves a connection one request at a time, so a commit that
	// waits for replication would hold up heartbeats if they shared one.
	control, offsets link

	soon, now, rebalance wake.Signal
	omitMetadata         bool
}

// generation is the time from one rebalance to the next.
type generation struct {
	Identity
	share
	strategy string
	topics   topicViews // as known when joining
	// working means that the owner goes on through the rebalance that ends it.
	working bool
}

// New returns a member that has not joined yet.
func New(config Config, owner Owner) *Member {
	c := newCoordinator(config, owner)
	m := &Member{
		config:     config,
		owner:      owner,
		control:    link{coordinator: c},
		offsets:    link{coordinator: c},
		soon:       wake.NewSignal(),
		now:        wake.NewSignal(),
		rebalance:  wake.NewSignal(),
		lastJoined: noGeneration,
	}
	if config.InstanceID != "" {
		m.instance = &config.InstanceID
	}
	return m
}

// Run stays in the group, through any outage, until ctx ends or the brokers
// refuse something for good. Then it leaves, and returns nil or that refusal.
func (m *Member) Run(ctx context.Context) error {
	defer m.offsets.hangUp()
	defer m.control.hangUp()
	defer m.leave(ctx)
	defer m.owner.Lost()

	var g generation
	for pause := newPause(); ; {
		var err error
		if g, err = m.rejoin(ctx, g); err == nil {
			pause.Reset()
			g.working, err = m.serve(ctx, g)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
		case expelled(err):
			if errors.Is(err, kafka.UnknownMemberId) {
				m.id = ""
			}
			g, m.lastJoined = generation{}, noGeneration
			m.owner.Lost()
			m.config.Logger.Warn("the group went on without this member; joining again", "error", err)
			_ = pause.Wait(ctx)
		case errors.Is(err, kafka.FencedInstanceID):
			return fmt.Errorf("group %q: another member has taken over Config.InstanceID %q: %w", m.config.GroupID, m.config.InstanceID, err)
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

// Rejoin has the member join again, and so read the group's offsets again. It does not wait.
func (m *Member) Rejoin() { m.rebalance.Raise() }

// serve returns nil once the owner is ready for a rebalance.
func (m *Member) serve(ctx context.Context, g generation) (working bool, err error) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	select {
	case <-m.rebalance: // asked for before this generation began
	default:
	}

	tasks.Go(func() { end(m.heartbeat(ctx, g)) })
	tasks.Go(func() { end(m.watchTopics(ctx, g)) })
	a := Assignment{Identity: g.Identity, FirstCounts: m.firstCounts}
	if a.Stored, err = m.fetchOffsets(ctx, &m.offsets, g.partitions, true); err != nil {
		end(err)
		return false, context.Cause(ctx)
	}
	if g.handOver || g.strategy == CooperativeSticky {
		a.Leaving = without(m.owner.Owned(), g.partitions)
	}
	m.config.Logger.Debug("joined the group", "generation", g.Generation, "member", m.id, "strategy", g.strategy, "partitions", g.partitions)
	m.owner.Assigned(a)
	tasks.Go(func() { end(m.commitLoop(ctx, g)) })

	if g.handOver || len(a.Leaving) > 0 {
		m.owner.Release(ctx, a.Leaving)
		m.Rejoin()
	}
	select {
	case <-m.rebalance:
		working = !m.owner.Drain(ctx, g.strategy != CooperativeSticky)
	case <-ctx.Done():
	}
	return working, context.Cause(ctx)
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
		m.owner.Failed()
		if time.Now().After(warnAt) {
			m.config.Logger.Warn("cannot "+what+"; still trying", "error", err)
			warnAt = time.Now().Add(6 * patience)
		}
	}
}

func newPause() *retry.Backoff { return retry.New(5*time.Millisecond, 500*time.Millisecond) }
