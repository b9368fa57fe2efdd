package shop_test

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/orders/sales"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/shoptest"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// fleet is worker processes on one database and one broker.
type fleet struct {
	*testing.T
	ctx      context.Context
	brokers  []string
	dsn      string
	producer *producer.Producer
}

func (f *fleet) must(errs ...error) {
	f.Helper()
	if err := errors.Join(errs...); err != nil {
		f.Fatal(err)
	}
}

// until calls reached again and again, since no event crosses from the other processes.
func (f *fleet) until(what string, reached func() bool) {
	f.Helper()
	for pause := retry.New(time.Millisecond, 100*time.Millisecond); !reached(); {
		if pause.Wait(f.ctx) != nil {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (f *fleet) send(messages []kafka.Message) {
	f.Helper()
	for _, m := range messages {
		f.must(f.producer.SendAsync(f.ctx, m, nil))
	}
}

type worker struct {
	cmd *exec.Cmd
	// gone is closed when the process has ended.
	gone chan struct{}

	mu    sync.Mutex
	lines map[string]int
}

func (f *fleet) start() *worker {
	w := &worker{cmd: exec.Command(os.Args[0]), gone: make(chan struct{}), lines: map[string]int{}}
	w.cmd.Env = append(os.Environ(), workerBrokers+"="+strings.Join(f.brokers, ","), workerDSN+"="+f.dsn)
	w.cmd.Stderr = f.Output()
	out, err := w.cmd.StdoutPipe()
	f.must(err, w.cmd.Start())
	go func() {
		defer close(w.gone)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			w.mu.Lock()
			w.lines[lines.Text()]++
			w.mu.Unlock()
		}
		_ = w.cmd.Wait() // kill reads ProcessState
	}()
	f.Cleanup(func() { f.kill(w) })
	return w
}

func (w *worker) said(line string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lines[line]
}

func (f *fleet) kill(w *worker) {
	_ = w.cmd.Process.Kill() // which fails only if it has ended
	<-w.gone
	if w.cmd.ProcessState.Exited() {
		f.Errorf("a worker ended by itself: %v", w.cmd.ProcessState)
	}
}

// sendUntilAtWork sends fresh orders, and returns as soon as w has applied some.
func (f *fleet) sendUntilAtWork(w *worker, fresh []kafka.Message) {
	f.Helper()
	before := w.said(appliedOrders)
	f.send(fresh)
	f.until("the worker applies orders", func() bool { return w.said(appliedOrders) > before })
}

func (f *fleet) audit(db *sql.DB, topic string) map[dedup.Status]int {
	f.Helper()
	store, err := sqldedup.MySQL(f.ctx, db, sqldedup.Config{Name: topic})
	f.must(err)
	counts := map[dedup.Status]int{}
	for finding, err := range dedup.Audit(f.ctx, store, groupOf(f.brokers, topic), consumer.Range{Topic: topic}) {
		f.must(err)
		counts[finding.Status]++
	}
	return counts
}

func (f *fleet) realOrders() (messages []kafka.Message) {
	text, err := os.ReadFile(realOrders(f.T))
	f.must(err)
	for line := range bytes.Lines(text) {
		var o sales.Order
		f.must(json.Unmarshal(line, &o))
		messages = append(messages, producer.WithID(kafka.Message{Topic: orders, Key: []byte(o.Customer), Value: line}, o.ID))
	}
	return messages
}

func TestThreeProcessesKilledInTurnWhileMySQLIsKilledOnce(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	server, cluster := mysqltest.Private(t), brokertest.New(t)
	config := server.Config(t)
	db := mysqltest.Open(t, config)
	db.SetMaxIdleConns(0) // none would outlive the server
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	f := &fleet{t, ctx, cluster.Addrs(), config.FormatDSN(), p}
	f.must(err, cluster.CreateTopic(ctx, orders, 8), cluster.CreateTopic(ctx, confirmations, 8))
	defer func() { f.must(p.Close()) }()
	for _, statement := range sales.Tables("VARBINARY(255)") {
		_, err := db.ExecContext(ctx, statement)
		f.must(err)
	}

	all := f.realOrders()
	probe, shares := all[:60], slices.Collect(slices.Chunk(all[60:], 605))
	workers := []*worker{f.start(), f.start(), f.start()}
	for turn := range 6 {
		// Resends show when each worker has partitions, and cost no fresh order.
		f.until("all three are in the group", func() bool {
			f.send(probe)
			return !slices.ContainsFunc(workers, func(w *worker) bool { return w.said(sawOrders) == 0 })
		})
		if turn == 3 {
			f.sendUntilAtWork(workers[0], shares[6])
			server.Kill()
			f.send(shares[7])
			f.until("each worker has met the outage", func() bool {
				f.send(probe)
				return !slices.ContainsFunc(workers, func(w *worker) bool { return w.said(metOutage) == 0 })
			})
			server.Restart()
		}
		f.sendUntilAtWork(workers[turn%3], shares[turn])
		f.kill(workers[turn%3])
		workers[turn%3] = f.start()
	}
	f.must(p.Flush(ctx))

	box, err := outbox.MySQL(ctx, db, outbox.Config{})
	f.must(err)
	f.until("the orders are handled", func() bool { return f.audit(db, orders)[dedup.Pending] == 0 })
	f.until("the outbox is empty", func() bool {
		backlog, err := box.Backlog(ctx)
		f.must(err)
		return backlog.Messages == 0
	})
	f.until("the confirmations are handled", func() bool { return f.audit(db, confirmations)[dedup.Pending] == 0 })

	expectRealFigures(t, db)
	expectConfirmations(t, db)
	for _, topic := range []string{orders, confirmations} {
		counts := f.audit(db, topic)
		t.Logf("%s: %v", topic, counts)
		if delete(counts, dedup.Duplicate); len(counts) != 1 || counts[dedup.Applied] != len(all) {
			t.Errorf("the audit of %s finds %v", topic, counts)
		}
	}
}

func expectConfirmations(t *testing.T, db *sql.DB) {
	t.Helper()
	for _, query := range []string{"SELECT COUNT(*) FROM confirmations", "SELECT COUNT(DISTINCT order_id) FROM confirmations"} {
		if got := shoptest.Number(t, db, query); got != 4894 {
			t.Errorf("%s: %d, want 4894", query, got)
		}
	}
}
