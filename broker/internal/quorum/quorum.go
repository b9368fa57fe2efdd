// Package quorum replicates the controller's commands with Raft. The Raft
// leader is the controller: it fences the nodes that it no longer hears.
//
// One goroutine, the loop, drives the Raft library and publishes each change as a
// View. A link carries its messages to each peer. The store keeps Raft's state in a
// journal, which is a log.Log. A node that may have lost some of that first copies it
// from its peers, in recoverLog.
package quorum

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
)

// Time is counted in ticks, so that a pause of the whole process, as in a
// debugger, makes no node look dead.
const (
	sessionTicks  = 30
	electionTicks = 10
	// resendTicks is how long a proposal or read may go unanswered.
	resendTicks = 5
	// brokenTicks is the silence that is taken for death if the link has broken too.
	brokenTicks = 5
)

// Config describes one voter.
type Config struct {
	Self   int32
	Voters []int32
	Log    *log.Log
	// Floor is an offset that Log is known to have reached.
	Floor          int64
	Dial           peer.Dial
	SessionTimeout time.Duration
	Logger         *slog.Logger
	// ClusterID is that of the cluster which the disk belongs to, if known.
	ClusterID string
	// SnapshotEntries is how many entries make a snapshot due. The default is 1,024.
	SnapshotEntries int
	// OnView is called with each new view, before View returns it.
	OnView func(*View)
}

// View is what a node knows of the cluster at one moment. It is never changed.
type View struct {
	*controller.Image
	// Controller is controller.NoLeader while none is known.
	Controller int32
	// Adrift means that the node has long heard no controller, and so may have been replaced.
	Adrift bool
	// Outnumbered means that too many peers are known to be down for anything to be decided.
	Outnumbered bool

	outdated chan struct{}
}

// Outdated is closed once there is a newer view.
func (v *View) Outdated() <-chan struct{} { return v.outdated }

// Quorum is one node's part in it.
type Quorum struct {
	Config
	started time.Time
	tick    time.Duration
	store   *store
	links   map[int32]*link
	inbox   chan *pb.Message
	tasks   chan func(*loop)

	view   atomic.Pointer[View]
	short  atomic.Bool
	rewind atomic.Bool
	// met is set once the node has known a controller.
	met atomic.Bool
}

// New reads the node's Raft log.
func New(c Config) (*Quorum, error) {
	q := &Quorum{
		Config:  c,
		started: time.Now(),
		tick:    Tick(c.SessionTimeout),
		links:   map[int32]*link{},
		inbox:   make(chan *pb.Message, queueLength),
		tasks:   make(chan func(*loop), queueLength),
	}
	var voters []uint64
	for _, node := range c.Voters {
		voters = append(voters, uint64(node))
		if node != c.Self {
			q.links[node] = &link{outbox: make(chan *pb.Message, queueLength)}
		}
	}
	q.view.Store(&View{Image: controller.NewImage(), Controller: controller.NoLeader, outdated: make(chan struct{})})
	var err error
	if q.store, err = loadStore(c.Log, voters); err != nil {
		return nil, err
	}
	q.short.Store(c.Log.End() < c.Floor || !q.store.based)
	return q, nil
}

// Cluster returns the id of the cluster that the node belongs to, or "" while that is unknown.
func (q *Quorum) Cluster() string { return cmp.Or(q.View().ClusterID, q.ClusterID) }

// View returns the latest view.
func (q *Quorum) View() *View { return q.view.Load() }

// Reached is the Floor for the next start, once the node has caught up.
func (q *Quorum) Reached() int64 { return q.store.journal.end.Load() }

// Tick is the period of a node's clock.
func Tick(sessionTimeout time.Duration) time.Duration { return sessionTimeout / sessionTicks }

// Rewound reports whether the node's Raft log turned out to be an old copy, so
// that its other logs may be too.
func (q *Quorum) Rewound() bool { return q.rewind.Load() }

// Run takes part until ctx ends, the metadata cannot be recovered, or the peers turn out to be strangers.
func (q *Quorum) Run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	for node := range q.links {
		parts.Go(func() error { return q.keepLink(ctx, node) })
	}
	parts.Go(func() error { return q.takePart(ctx) })
	return parts.Wait()
}

func (q *Quorum) takePart(ctx context.Context) error {
	l := &loop{Quorum: q, calls: map[string]*call{}}
	doubtful := q.short.Load() || q.Log.End() == 0 || q.Log.Flaw() == log.Corrupt
	for {
		if doubtful {
			if err := q.recoverLog(ctx); err != nil {
				return err
			}
		}
		if err := l.run(ctx); !errors.Is(err, errRewound) {
			return err
		}
		doubtful = true
		q.rewind.Store(true)
	}
}

func (q *Quorum) do(ctx context.Context, task func(*loop)) {
	select {
	case q.tasks <- task:
	case <-ctx.Done():
	}
}

// call is a proposal, or without data a read, that the loop repeats until it
// is answered or its context ends.
type call struct {
	ctx       context.Context
	ticket    string
	data      []byte
	idleTicks int
	readIndex uint64
	answer    chan error
}

func (q *Quorum) await(ctx context.Context, ticket string, data []byte) error {
	c := &call{ctx: ctx, ticket: ticket, data: data, answer: make(chan error, 1)}
	q.do(ctx, func(l *loop) { l.begin(c) })
	select {
	case err := <-c.answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Propose returns once View shows the command's effect. If ctx ends first, it
// may still take effect.
func (q *Quorum) Propose(ctx context.Context, c controller.Command) error {
	entry := controller.Entry{Ticket: rand.Text(), Command: c}
	data, err := entry.Encode()
	if err != nil {
		return err
	}
	return q.await(ctx, entry.Ticket, data)
}

// CatchUp returns once View shows all that any node had applied before the call.
func (q *Quorum) CatchUp(ctx context.Context) error {
	return q.await(ctx, rand.Text(), nil)
}
