package outbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/producer"
)

// stopGrace is how long Run goes on, once its context has ended, to hear of the
// messages that have left and to delete their rows.
const stopGrace = 3 * time.Second

// Relay sends the committed rows of an Outbox. Any number may run on one
// database, in one process or many: the busy ones share the keys evenly, and
// take over those of one that dies.
type Relay struct {
	box      *Outbox
	producer *producer.Producer

	sent, failed atomic.Int64
	// running is the tenancy of the present Run, if there is one.
	running atomic.Pointer[tenancy]
}

// Relay returns a Relay that sends through p, once it is run. The caller keeps
// p, and closes it after Run has returned. Others may send through p as well,
// but its Flush and Close also report the relay's failed sends, which lose nothing.
func (o *Outbox) Relay(p *producer.Producer) *Relay { return &Relay{box: o, producer: p} }

// Stats describes the work of one Relay.
type Stats struct {
	// Sent counts the messages that the brokers acknowledged.
	Sent int64
	// Failed counts the times that sending stopped at a failure, to be tried again.
	Failed int64
	// Buckets is how many buckets of keys it holds now. Relays share the keys by
	// bucket, and an idle one holds none.
	Buckets int
}

func (r *Relay) count(sent, failed int64) {
	r.sent.Add(sent)
	r.failed.Add(failed)
	r.box.telemetry.Count(sent, failed)
}

// Stats may be called at any time.
func (r *Relay) Stats() Stats {
	stats := Stats{Sent: r.sent.Load(), Failed: r.failed.Load()}
	if t := r.running.Load(); t != nil {
		stats.Buckets = t.usable().count()
	}
	return stats
}

// Run sends rows until ctx ends. It then waits up to three seconds for the
// messages that have left, hands its keys on, and returns nil. It outlasts
// outages of the database and the brokers, and never drops a row.
//
// It returns an error only if the producer is nil or was closed, or if the Relay
// is running already.
func (r *Relay) Run(ctx context.Context) error {
	if r.producer == nil {
		return errors.New("outbox: the relay's producer is nil")
	}
	tenancy := newTenancy(r.box.db, r.box.config.LeaseTime)
	if !r.running.CompareAndSwap(nil, tenancy) {
		return errors.New("outbox: this Relay is running already: make another with Outbox.Relay")
	}
	defer r.running.Store(nil)

	ctx, stop := context.WithCancel(telemetry.WithoutSpan(ctx))
	defer stop()
	lasting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()

	l := newLoop(lasting, r, tenancy)
	defer l.bell.remove()
	var helpers sync.WaitGroup
	if r.box.db.locksKeys {
		helpers.Go(func() { r.box.sweepWhenRung(ctx, l.sweep) })
	}
	if r.box.telemetry != nil {
		helpers.Go(func() { r.observe(ctx) })
	}
	err := l.run(ctx)

	stop()
	defer time.AfterFunc(stopGrace, giveUp).Stop()
	l.leave()
	helpers.Wait()
	return err
}

// observe reports r's metrics until ctx ends.
func (r *Relay) observe(ctx context.Context) {
	buckets := func() int { return r.Stats().Buckets }
	r.box.telemetry.Watch(ctx, buckets, func(ctx context.Context) (telemetry.Backlog, error) {
		backlog, err := r.box.Backlog(ctx)
		return telemetry.Backlog(backlog), err
	})
}
