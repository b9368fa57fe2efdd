package clients_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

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

func TestKcatProducesAndConsumesAsAGroup(t *testing.T) {
	r := newRig(t)
	var sent []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		r.kcat(orders(codec), "-P", "-t", "orders", "-K", ":", "-z", codec)
		sent = append(sent, orders(codec)...)
	}
	r.expectGroupToRead(sent)
	r.expectEveryCodec("orders")

	// The next member starts at the committed offsets, under another coordinator.
	coordinator, err := r.Coordinator(r.ctx, "billing")
	r.must(err)
	r.Kill(coordinator)
	r.heal()
	r.kcat(orders("later"), "-P", "-t", "orders", "-K", ":")
	r.expectGroupToRead(orders("later"))
}

func TestKcatIdempotentRetryIsStoredOnce(t *testing.T) {
	r := newRig(t)
	r.DropAcks(1)
	// -E, or kcat ends when it loses its only connection.
	r.kcat(orders("order"), "-P", "-E", "-t", "orders", "-K", ":", "-X", "enable.idempotence=true")
	if stats := r.Stats(); stats.DroppedAcks != 1 || stats.DuplicateBatches == 0 {
		t.Errorf("%+v", stats)
	}
	r.expectGroupToRead(orders("order"))
}

func TestKcatExchangesIDsWithOurClients(t *testing.T) {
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

func TestKcatTransactions(t *testing.T) {
	r := newRig(t)
	aborter := r.franz(kgo.TransactionalID("shop"))
	r.must(aborter.BeginTransaction())
	r.must(aborter.ProduceSync(r.ctx, &kgo.Record{Topic: "orders", Key: []byte("nobody"), Value: []byte("aborted")}).FirstErr())

	// Taking the id over aborts the open transaction.
	r.kcat(orders("order"), "-P", "-t", "orders", "-K", ":", "-X", "transactional.id=shop")
	r.expectGroupToRead(orders("order"))
	all := r.kcat(nil, "-C", "-t", "orders", "-e", "-X", "isolation.level=read_uncommitted", "-f", `%k:%s\n`)
	expectSame(t, "uncommitted records", all, append(orders("order"), "nobody:aborted"))
	for _, record := range r.read("orders", 1) {
		if !record.Attrs.IsTransactional() {
			t.Errorf("%s was written outside a transaction", record.Value)
		}
	}
}

func TestKcatFindsRecordsByTime(t *testing.T) {
	r := newRig(t)
	first, writer := time.Now().Add(-time.Hour), r.franz(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	at := func(minute int) time.Time { return first.Add(time.Duration(minute) * time.Minute) }
	for minute := range 10 {
		writer.Produce(r.ctx, &kgo.Record{Topic: "orders", Value: fmt.Append(nil, minute), Timestamp: at(minute)}, nil)
	}
	r.must(writer.Flush(r.ctx))
	between := r.kcat(nil, "-C", "-t", "orders", "-p", "0", "-o", fmt.Sprint("s@", at(3).UnixMilli()-1), "-o", fmt.Sprint("e@", at(6).UnixMilli()))
	expectSame(t, "records between two times", between, []string{"3", "4", "5"})
	found := r.kcat(nil, "-Q", "-t", fmt.Sprint("orders:0:", at(7).UnixMilli()))
	expectSame(t, "the answer to a query", found, []string{"orders", "[0]", "offset", "7"})
}
