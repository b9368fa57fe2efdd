// Package console serves a live, read-only page about a cluster, Onceward's or
// Kafka's, and beside it /metrics for Prometheus and /healthz.
package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
)

// The defaults of Config, and the bounds of its Interval.
const (
	DefaultInterval = 2 * time.Second
	DefaultTimeout  = 10 * time.Second

	MinInterval = 100 * time.Millisecond
	MaxInterval = time.Hour
)

// Config names a cluster. Only Brokers must be set.
type Config struct {
	Brokers []string
	Dialer  *kafka.Dialer
	// Interval is the pause between two readings of the cluster.
	Interval time.Duration
	// Timeout bounds the reading of nodes and topics, and again that of offsets and groups.
	Timeout time.Duration
	// Explain words the reason why the cluster cannot be reached. The default is the error's own text.
	Explain func(error) string
	// Logger is told when an outage begins and ends. The default is slog.Default().
	Logger *slog.Logger
}

// Console is an http.Handler that answers from the last reading that Run made, so a
// request costs the cluster nothing. Its links are relative, and it can be mounted:
//
//	mux.Handle("/console/", http.StripPrefix("/console", c))
//
// Pages of the same origin may frame it. Serve adds the check of the Host header.
type Console struct {
	config Config
	client *admin.Client
	routes http.Handler
	latest atomic.Pointer[report]
}

// New connects to nothing yet.
func New(config Config) (*Console, error) {
	config.Interval, config.Timeout = cmp.Or(config.Interval, DefaultInterval), cmp.Or(config.Timeout, DefaultTimeout)
	if config.Interval < MinInterval || config.Interval > MaxInterval {
		return nil, fmt.Errorf("the console's interval is %v, and must be from %v to %v", config.Interval, MinInterval, MaxInterval)
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	client, err := admin.New(config.Brokers, config.Dialer)
	if err != nil {
		return nil, err
	}
	c := &Console{config: config, client: client}
	c.routes = c.newRoutes()
	c.latest.Store(newReport(firstState(config.Interval)))
	return c, nil
}

// Run reads the cluster until ctx ends, through any outage, and then closes its connections. Call it once.
func (c *Console) Run(ctx context.Context) {
	defer c.client.Close()
	for {
		r := c.read(ctx)
		if ctx.Err() != nil {
			return
		}
		c.publish(r)
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.config.Interval):
		}
	}
}

func (c *Console) publish(r reading) {
	if r.failure != nil && c.config.Explain != nil {
		r.failure = errors.New(c.config.Explain(r.failure))
	}
	before := c.latest.Load()
	next := before.after(r, time.Now())
	switch {
	case before.Failure == "" && next.Failure != "":
		c.config.Logger.Warn("the console cannot reach the cluster, and keeps trying", "error", next.Failure)
	case before.Failure != "" && next.Failure == "":
		c.config.Logger.Info("the console has reached the cluster")
	}
	c.latest.Store(newReport(next))
}

// reading is what the cluster said when it was asked once.
type reading struct {
	// failure, if set, is why there is nothing else.
	failure error
	cluster admin.Cluster
	topics  []admin.Topic
	groups  []admin.Group
	// missed is why groups may be incomplete.
	missed error
}

func (c *Console) read(ctx context.Context) (r reading) {
	layout, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	if r.cluster, r.failure = c.client.Cluster(layout); r.failure == nil {
		r.topics, r.failure = c.client.Topics(layout)
	}
	if errors.Is(r.failure, context.DeadlineExceeded) {
		r.failure = fmt.Errorf("no answer within %v: %w", c.config.Timeout, r.failure)
	}
	if r.failure != nil {
		return r
	}
	ctx, cancel = context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	var asking sync.WaitGroup
	asking.Go(func() { c.client.ReadOffsets(ctx, r.topics) })
	r.groups, r.missed = c.client.Groups(ctx)
	asking.Wait()
	return r
}
