package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer"
)

const (
	historyFile   = "history"
	pulseInterval = 250 * time.Millisecond
	// dumpSignal makes a process save its goroutines and heap profile, within dumpTime.
	dumpSignal = syscall.SIGUSR1
	dumpTime   = time.Second
)

// worker is a process of the run, seen from inside.
type worker struct {
	spec
	// client is its name in the history.
	client  string
	history *history.File
	done    atomic.Int64
	// queued counts the calls of SendAsync that have no result yet.
	queued atomic.Int64
}

var roles = map[role]func(*worker, context.Context) error{
	brokerRole: (*worker).serve,
	sender:     (*worker).send,
	transactor: (*worker).transact,
	checkout:   (*worker).checkOut,
	relay:      (*worker).relay,
	billing:    (*worker).bill,
	mailer:     (*worker).mail,
	auditor:    (*worker).audit,
	invoicer:   (*worker).invoice,
	straggler:  (*worker).straggle,
}

// work plays a role until SIGTERM, and returns the exit code.
func work(encoded string) int {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	signal.Ignore(os.Interrupt, syscall.SIGHUP) // a terminal sends these to the whole group
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var w worker
	must(json.Unmarshal([]byte(encoded), &w.spec))
	slog.Info("start", "life", w.Life)
	var err error
	w.history, err = history.Open(filepath.Join(w.Dir, historyFile))
	must(err)
	go w.pulse()
	for round := 0; ; round++ {
		w.client = fmt.Sprintf("%s.%d.%d", w.Name, w.Life, round)
		err := roles[w.Role](&w, ctx)
		switch {
		case errors.Is(err, producer.ErrFenced):
			// A silent cable can deliver the request of a dead predecessor after ours.
			w.record(history.Event{Kind: history.Remark, Note: "fenced"})
		case err == nil, ctx.Err() != nil && errors.Is(err, ctx.Err()):
			return 0
		default:
			slog.Error("giving up", "error", err)
			return 1
		}
	}
}

// must ends a process that cannot keep its record.
func must(err error) {
	if err != nil {
		slog.Error("giving up", "error", err)
		os.Exit(1)
	}
}

// pulse also ends the process if its parent is gone, as the pipe then breaks.
func (w *worker) pulse() {
	dump := make(chan os.Signal, 1)
	signal.Notify(dump, dumpSignal)
	out, beats, gaugeTicks := json.NewEncoder(os.Stdout), time.Tick(pulseInterval), time.Tick(w.Gauge)
	for {
		var beat pulse
		select {
		case <-beats:
		case <-gaugeTicks:
			g, err := measure()
			must(err)
			beat.Gauges = &g
		case <-dump:
			must(errors.Join(w.saveProfile("goroutine", 2), w.saveProfile("heap", 0)))
		}
		beat.Work, beat.Queued = w.done.Swap(0), w.queued.Load()
		must(out.Encode(beat))
	}
}

func (w *worker) saveProfile(name string, debug int) error {
	file, err := os.Create(filepath.Join(w.Dir, w.Name+"."+name))
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup(name).WriteTo(file, debug), file.Close())
}

func (w *worker) record(e history.Event) {
	if e.Client == "" {
		e.Client = w.client
	}
	must(w.history.Record(e))
}

func hash(s string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s))
	return h.Sum64()
}

func (w *worker) random(stream string) *rand.Rand { return rand.New(rand.NewPCG(w.Seed, hash(stream))) }

// dialer reaches each node through this process's own cable.
func (w *worker) dialer() *kafka.Dialer {
	return &kafka.Dialer{ClientID: w.Name, DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		node := slices.Index(w.Brokers, addr)
		if node < 0 {
			return nil, fmt.Errorf("%q is no broker of this run", addr)
		}
		return new(net.Dialer).DialContext(ctx, network, w.Routes[node])
	}}
}

func (w *worker) serve(ctx context.Context) error {
	cluster, err := broker.Start(ctx, broker.Config{
		Dir: filepath.Join(w.Dir, "data"), NodeID: w.Node, Peers: w.Routes, Security: broker.Security{ClusterSecret: w.Secret},
		SegmentBytes: w.SegmentBytes, SessionTimeout: nodeSession, ReplicaLagTime: replicaLagTime,
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-cluster.Failed():
	}
	return cluster.Close()
}

// insist repeats open, which fails while the database is cut off or locked.
func insist[T any](ctx context.Context, open func() (T, error)) (T, error) {
	for {
		opened, err := open()
		if err == nil {
			return opened, nil
		}
		slog.Warn("cannot open yet", "error", err)
		if !pause(ctx, 200*time.Millisecond) {
			return opened, ctx.Err()
		}
	}
}
