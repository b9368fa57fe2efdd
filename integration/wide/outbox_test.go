package wide

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// outboxRig is an outbox, and a relay that is yet to run.
type outboxRig struct {
	*testing.B
	*cluster
	db    *sql.DB
	box   *outbox.Outbox
	relay *outbox.Relay
}

func newOutboxRig(b *testing.B, d database, sending producer.Config) *outboxRig {
	r, open := &outboxRig{B: b, cluster: newCluster(b, setup{}), db: d.open(b)}, outbox.MySQL
	if d == sqlite {
		open = outbox.SQLite
	}
	var err error
	r.box, err = open(b.Context(), r.db, outbox.Config{Logger: quiet})
	must.Succeed(b, err)
	r.relay = r.box.Relay(r.producer(b, sending))
	return r
}

func (r *outboxRig) commit(msgs ...kafka.Message) error {
	tx, err := r.db.BeginTx(r.Context(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := outbox.Enqueue(r.Context(), tx, msgs...); err != nil {
		return err
	}
	return tx.Commit()
}

// enqueue takes a message of each load in turn. The loads must be of one length.
func (r *outboxRig) enqueue(loads ...load) {
	var msgs []kafka.Message
	for i := range loads[0].n {
		for _, l := range loads {
			msgs = append(msgs, l.message(i))
		}
		if len(msgs)*loads[0].size >= mib || i == loads[0].n-1 {
			must.Succeed(r.B, r.commit(msgs...))
			msgs = msgs[:0]
		}
	}
}

func (r *outboxRig) start() {
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(r.Context())
	running.Go(func() {
		if err := r.relay.Run(ctx); err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func (r *outboxRig) await(what string, step time.Duration, happened func() bool) {
	for start := time.Now(); !happened(); time.Sleep(step) {
		if time.Since(start) > 5*time.Minute {
			r.Fatal("gave up waiting until " + what)
		}
	}
}

func (r *outboxRig) awaitSent(n int) {
	r.await("all is sent", 50*time.Microsecond, func() bool { return r.relay.Stats().Sent >= int64(n) })
}

func (r *outboxRig) awaitEmpty(sent int) {
	r.await("all is sent and deleted", 2*time.Millisecond, func() bool {
		if r.relay.Stats().Sent < int64(sent) {
			return false
		}
		backlog, err := r.box.Backlog(r.Context())
		must.Succeed(r.B, err)
		return backlog.Messages == 0
	})
}

// trickle commits each message once the last is stored, and reports the delays from commit to broker.
func (r *outboxRig) trickle(l load) {
	delays, before := make([]time.Duration, l.n), int(r.relay.Stats().Sent)
	for i := range delays {
		must.Succeed(r.B, r.commit(l.message(i)))
		committed := time.Now()
		r.awaitSent(before + i + 1)
		delays[i] = time.Since(committed)
	}
	slices.Sort(delays)
	r.Cleanup(func() {
		r.ReportMetric(delays[l.n/2].Seconds()*1000, "p50-ms")
		r.ReportMetric(delays[l.n-1].Seconds()*1000, "max-ms")
	})
}

func drainOutbox(b *testing.B, d database, each load, topics int) {
	r, loads := newOutboxRig(b, d, producer.Config{}), make([]load, topics)
	for i := range loads {
		each.topic = fmt.Sprint("events-", i)
		loads[i] = each
		r.createTopic(b, each.topic, max(6/topics, 1))
	}
	r.enqueue(loads...)
	measure(b, each.n*topics, func() {
		r.start()
		r.awaitEmpty(each.n * topics)
	})
	r.verify(b, loads[0])
	r.verify(b, loads[topics-1])
}

func BenchmarkOutboxBacklog(b *testing.B) {
	eachDatabase(b, func(b *testing.B, d database) {
		b.Run("small", func(b *testing.B) {
			tenfold(b, 30_000, func(b *testing.B, n int) { drainOutbox(b, d, load{n: n, size: small, keys: 1000}, 1) })
		})
		b.Run("2KB", func(b *testing.B) { drainOutbox(b, d, load{n: 20_000, size: 2000, keys: 1000}, 1) })
		b.Run("large", func(b *testing.B) {
			tenfold(b, 20, func(b *testing.B, n int) { drainOutbox(b, d, load{n: n, size: large}, 1) })
		})
		b.Run("one-key", func(b *testing.B) { drainOutbox(b, d, load{n: 30_000, size: small, keys: 1}, 1) })
		b.Run("unique-keys", func(b *testing.B) { drainOutbox(b, d, load{n: 30_000, size: small}, 1) })
		b.Run("3-topics", func(b *testing.B) { drainOutbox(b, d, load{n: 10_000, size: small, keys: 300}, 3) })
		b.Run("100-topics", func(b *testing.B) { drainOutbox(b, d, load{n: 300, size: small, keys: 10}, 100) })
	})
}

// BenchmarkOutboxLive has each transaction enqueue one message while the relay runs.
func BenchmarkOutboxLive(b *testing.B) {
	eachDatabase(b, func(b *testing.B, d database) {
		live := func(b *testing.B, n int, write func(*outboxRig, load)) {
			r, l := newOutboxRig(b, d, producer.Config{}), load{topic: "events", n: n, size: small}
			r.createTopic(b, l.topic, 6)
			r.start()
			measure(b, n, func() {
				write(r, l)
				r.awaitEmpty(n)
			})
			r.verify(b, l)
		}
		b.Run("delay", func(b *testing.B) { live(b, 100, (*outboxRig).trickle) })
		for _, writers := range []int{1, 32} {
			if d == sqlite && writers > 1 {
				continue
			}
			b.Run(fmt.Sprint("writers=", writers), func(b *testing.B) {
				live(b, 500+150*writers, func(r *outboxRig, l load) {
					together(b, writers, func(i int) (err error) {
						for ; i < l.n && err == nil; i += writers {
							err = r.commit(l.message(i))
						}
						return err
					})
				})
			})
		}
	})
}

// BenchmarkOutboxHeldUp sends messages one by one past a backlog that cannot be
// sent, and then lets that go.
func BenchmarkOutboxHeldUp(b *testing.B) {
	eachDatabase(b, func(b *testing.B, d database) {
		for _, what := range []string{"topic", "key"} {
			b.Run(what, func(b *testing.B) {
				tenfold(b, 10_000, func(b *testing.B, n int) { passHeldBacklog(b, d, n, what == "key") })
			})
		}
	})
}

func passHeldBacklog(b *testing.B, d database, n int, oneKey bool) {
	r := newOutboxRig(b, d, producer.Config{MaxBatchBytes: large})
	held, flowing := load{topic: "held", n: n, size: small, keys: 1000}, load{topic: "flowing", n: 500, size: small}
	r.createTopic(b, flowing.topic, 6)
	release := func() { r.createTopic(b, held.topic, 6) }
	if oneKey {
		release()
		held.keys = 1
		must.Succeed(b, r.commit(load{topic: held.topic, size: large}.message(0)))
		release = func() {
			for _, table := range []string{"onceward_outbox", "onceward_outbox_shelf"} {
				_, err := r.db.ExecContext(b.Context(), "DELETE FROM "+table+" WHERE seq = 1")
				must.Succeed(b, err)
			}
		}
	}
	r.enqueue(held)
	measure(b, n, func() {
		r.start()
		step(b, "pass", func() { r.trickle(flowing) })
		release()
		r.awaitSent(flowing.n + 1)
		step(b, "drain", func() { r.awaitEmpty(flowing.n + n) })
	})
	r.verify(b, held)
}

// BenchmarkOutboxIdle counts the statements on the pool's only connection.
func BenchmarkOutboxIdle(b *testing.B) {
	const idle = 2 * time.Second
	r := newOutboxRig(b, nearMySQL, producer.Config{})
	r.db.SetMaxOpenConns(1)
	statements := func() (n float64) {
		must.Succeed(b, r.db.QueryRowContext(b.Context(), "SHOW SESSION STATUS LIKE 'Questions'").Scan(new(string), &n))
		return n
	}
	r.start()
	time.Sleep(idle / 4) // for its pauses to reach PollInterval
	asked, used := statements(), cpu(b, os.Getpid())
	time.Sleep(idle)
	b.ReportMetric(100*(cpu(b, os.Getpid())-used).Seconds()/idle.Seconds(), "%-of-core")
	b.ReportMetric((statements()-asked-1)/idle.Seconds(), "statements/s")
}
