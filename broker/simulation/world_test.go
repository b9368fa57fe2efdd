package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/embedded"
	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/internal/wire"
)

const (
	orders    = "orders"
	shipments = "shipments"
	stock     = "stock"

	// recovery is the simulated time within which all work must be done once the last fault has ended.
	recovery = time.Minute
)

// world is one run of a plan.
type world struct {
	plan
	tempDir func() string
	history history.Memory
	tap     tap
	streams atomic.Uint64
	// bulk counts the large orders that were acknowledged.
	bulk atomic.Int64

	network  *memnet.Network
	outside  *kafka.Dialer // which no fault touches
	cluster  *embedded.Cluster
	machines []*machine
	roles    []*role
	ledger   ledger
	// stocked is what was sent to the stock topic, by offset. It belongs to the stockist while that runs.
	stocked []kafka.Message
	// healed is closed once the last fault has ended.
	healed    chan struct{}
	processes sync.WaitGroup

	mu       sync.Mutex
	stirred  chan struct{}
	injected map[string]int
	problems []string

	report history.Report
	took   time.Duration
}

func newWorld(p plan, tempDir func() string) *world {
	return &world{plan: p, tempDir: tempDir, injected: map[string]int{}}
}

func (w *world) dice() dice { return newDice(w.Seed, 1<<32+w.streams.Add(1)) }

func (w *world) remark(who, note string) {
	w.history.Record(history.Event{Kind: history.Remark, Client: who, Note: note})
}

// check fails the schedule unless err is nil, and reports whether it is.
func (w *world) check(err error) bool {
	if err != nil {
		w.remark("FAILURE", err.Error())
		w.mu.Lock()
		defer w.mu.Unlock()
		w.problems = append(w.problems, err.Error())
	}
	return err == nil
}

// logger puts warnings and errors in the history.
func (w *world) logger(who string) *slog.Logger {
	return slog.New(slog.NewTextHandler(remarks{w, who}, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return a
	}}))
}

type remarks struct {
	world *world
	who   string
}

func (r remarks) Write(line []byte) (int, error) {
	r.world.remark(r.who, strings.TrimSpace(string(line)))
	return len(line), nil
}

func (w *world) story() string {
	var b strings.Builder
	fmt.Fprintf(&b, "The schedule:\n%v\nThe history:", w.plan)
	for e := range w.history.Events() {
		if e.Kind == history.Remark {
			fmt.Fprintf(&b, "\n%s # %s: %s", e.At.Format("15:04:05.000000"), e.Client, e.Note)
		} else if e.Kind != history.Replica {
			fmt.Fprintf(&b, "\n%v", e)
		}
	}
	return b.String()
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

// run injects the faults, lets them end, demands progress and judges the outcome.
func (w *world) run(ctx context.Context) {
	began := time.Now()
	defer func() { w.took = time.Since(began) }()
	w.healed, w.stirred = make(chan struct{}), make(chan struct{})
	w.network = memnet.New(w.Latency, w.Seed)
	w.outside = &kafka.Dialer{DialFunc: w.network.Boot("outside").Dial}

	if w.check(w.startCluster(ctx)) && w.check(w.openLedger(ctx)) {
		w.startClients(ctx)
		w.injectFaults(ctx)
		w.remark("nemesis", "all is healed")
		close(w.healed)

		bounded, cancel := context.WithTimeout(ctx, recovery)
		if err := w.finish(bounded); err != nil {
			w.check(fmt.Errorf("stall: %w\n%s", err, w.describe()))
		} else if w.check(w.readBack(bounded)) {
			w.report = history.Check(w.history.Events())
			w.check(w.report.Err())
		}
		cancel()
		for _, r := range w.roles {
			r.retire()
		}
		w.processes.Wait()
		w.check(w.ledger.close())
	}
	if w.cluster != nil {
		w.check(w.cluster.Close())
	}
}

func (w *world) startCluster(ctx context.Context) (err error) {
	config := embedded.Config{
		NoSync: w.NoSync, SegmentBytes: w.SegmentBytes, Logger: w.logger("broker"),
		SessionTimeout: w.Session, ReplicaLagTime: w.Lag, PreferredLeaderDelay: w.Preference,
	}
	for id := range int32(w.Nodes) {
		m := newMachine(w, id+1)
		w.machines, config.Listen = append(w.machines, m), append(config.Listen, m.name)
	}
	if w.cluster, err = embedded.Simulate(config, w.outside.DialFunc); err != nil {
		return err
	}
	w.cluster.SnapshotEntries = w.Snapshots
	for _, m := range w.machines {
		m.start()
	}
	ctx, cancel := context.WithTimeout(ctx, recovery)
	defer cancel()
	if err := w.cluster.AwaitService(ctx); err != nil {
		return fmt.Errorf("start the cluster: %w\n%s", err, w.describe())
	}
	return w.createTopics(ctx)
}

func (w *world) createTopics(ctx context.Context) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: orders, NumPartitions: int32(w.Partitions), ReplicationFactor: -1}}
	if w.Shippers > 0 {
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: shipments, NumPartitions: 2, ReplicationFactor: -1})
	}
	if w.Stockists > 0 {
		settings := []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "segment.bytes", Value: new("1024")}, {Name: "retention.bytes", Value: new("2000")}, {Name: "delete.retention.ms", Value: new("500")},
		}
		if w.Compacted {
			settings = append(settings, kmsg.CreateTopicsRequestTopicConfig{Name: "cleanup.policy", Value: new("compact")})
		}
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: stock, NumPartitions: 1, ReplicationFactor: -1, Configs: settings})
	}
	client, err := cluster.New(w.cluster.Addrs(), w.outside)
	if err != nil {
		return err
	}
	defer client.Close()
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		err = errors.Join(err, wire.Refusal(t.ErrorCode, t.ErrorMessage))
	}
	return err
}

// stir has every producer send at once, so that a fault meets writes in flight.
func (w *world) stir() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.stirred)
	w.stirred = make(chan struct{})
}

func (w *world) nextStir() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stirred
}

func (w *world) isHealed() bool {
	select {
	case <-w.healed:
		return true
	default:
		return false
	}
}

// tap is the brokers' server.Tap.
type tap struct {
	dropping            atomic.Int64
	dropped, duplicates atomic.Int64
}

func (t *tap) Duplicate(records int) { t.duplicates.Add(int64(records)) }

func (t *tap) DropAck() bool {
	drop := t.dropping.Add(-1) >= 0
	if drop {
		t.dropped.Add(1)
	}
	return drop
}
