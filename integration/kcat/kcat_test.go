// Package kcat_test runs kcat, and so librdkafka, against the embedded broker.
package kcat_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

type rig struct {
	*testing.T
	*brokertest.Cluster
	ctx context.Context
}

func newRig(t *testing.T) rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := rig{t, brokertest.New(t), ctx}
	r.must(r.CreateTopic(ctx, "orders", 4))
	return r
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// kcat returns the lines of output, sorted.
func (r rig) kcat(input []string, args ...string) []string {
	r.Helper()
	cmd := exec.CommandContext(r.ctx, "kcat", append([]string{"-b", strings.Join(r.Addrs(), ",")}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(input, "\n")), r.Output()
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("kcat %s (install it with: apt-get install kcat): %v", args, err)
	}
	return slices.Sorted(slices.Values(strings.Fields(string(out))))
}

func (r rig) expectGroupToRead(want []string) {
	r.Helper()
	got := r.kcat(nil, "-G", "billing", "-X", "auto.offset.reset=earliest", "-X", "check.crcs=true", "-e", "-f", `%k:%s\n`, "orders")
	if slices.Sort(want); !slices.Equal(got, want) {
		r.Fatalf("the group read %d messages that are not the %d sent: %.10q", len(got), len(want), got)
	}
}

func orders(kind string) (lines []string) {
	for i := range 200 {
		lines = append(lines, fmt.Sprintf("customer-%d:%s-%d", i%17, kind, i))
	}
	return lines
}

func TestProducesAndConsumesAsAGroup(t *testing.T) {
	r := newRig(t)
	var sent []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		r.kcat(orders(codec), "-P", "-t", "orders", "-K", ":", "-z", codec)
		sent = append(sent, orders(codec)...)
	}
	r.expectGroupToRead(sent)

	// The next member starts at the committed offsets, under another coordinator.
	coordinator, err := r.Coordinator(r.ctx, "billing")
	r.must(err)
	r.Kill(coordinator)
	r.must(r.Restart())
	r.must(r.Settle(r.ctx))
	r.kcat(orders("later"), "-P", "-t", "orders", "-K", ":")
	r.expectGroupToRead(orders("later"))
}

func TestIdempotentRetryIsStoredOnce(t *testing.T) {
	r := newRig(t)
	r.DropAcks(1)
	// -E, or kcat ends when it loses its only connection.
	r.kcat(orders("order"), "-P", "-E", "-t", "orders", "-K", ":", "-X", "enable.idempotence=true")
	if stats := r.Stats(); stats.DroppedAcks != 1 || stats.DuplicateBatches == 0 {
		t.Errorf("%+v", stats)
	}
	r.expectGroupToRead(orders("order"))
}

func TestExchangesIDsWithOurClients(t *testing.T) {
	r := newRig(t)
	r.kcat([]string{"from-kcat"}, "-P", "-t", "orders", "-H", "idempotency-key=order-1")
	c, err := consumer.New(consumer.Config{Brokers: r.Addrs(), GroupID: "ours", Topics: []string{"orders"}})
	r.must(err)
	m, err := c.Fetch(r.ctx)
	r.must(err)
	r.must(c.Close())
	if m.ID() != "order-1" {
		t.Errorf("id %q", m.ID())
	}

	p, err := producer.New(producer.Config{Brokers: r.Addrs()})
	r.must(err)
	r.must(p.Send(r.ctx, producer.WithID(kafka.Message{Topic: "orders", Value: []byte("ours")}, "order-2")))
	r.must(p.Close())
	want := []string{"from-kcat:idempotency-key=order-1", "ours:idempotency-key=order-2"}
	if got := r.kcat(nil, "-C", "-t", "orders", "-e", "-f", `%s:%h\n`); !slices.Equal(got, want) {
		t.Errorf("kcat read %q", got)
	}
}
