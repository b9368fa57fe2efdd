package sqlcontract

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
)

// callers is how many goroutines call Do, or do by hand what it does.
const callers = 16

// Bench measures stores on d with default settings. One operation is one
// message, with a random id, that inserts one row, or under Orders books an order.
func Bench(b *testing.B, d Database) {
	b.Run("Orders", func(b *testing.B) { benchOrders(b, d) })
	benchHandler := func(name string, build func(*sqldedup.Store) consumer.Handler) {
		b.Run(name, func(b *testing.B) {
			h := build(newBench(b, d).Store)
			measure(b, nil, h.Pace, func(run []*consumer.Message) (int, error) { return Handle(b.Context(), h, run) })
		})
	}
	benchHandler("Handler", func(s *sqldedup.Store) consumer.Handler { return s.Handler(Record) })
	benchHandler("BatchHandler", func(s *sqldedup.Store) consumer.Handler { return s.BatchHandler(recordAll) })
	benchHandler("HandlerOnHotRow", func(s *sqldedup.Store) consumer.Handler {
		return s.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			if _, err := tx.ExecContext(ctx, "UPDATE totals SET n = n + ? WHERE id = 1", 1); err != nil {
				return err
			}
			return Record(ctx, tx, m)
		})
	})
	benchHandler("HandlerThatWaits", func(s *sqldedup.Store) consumer.Handler {
		return s.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			time.Sleep(5 * time.Millisecond)
			return Record(ctx, tx, m)
		})
	})
	b.Run("Do", func(b *testing.B) {
		store := newBench(b, d).Store
		measureSingly(b, nil, callers, func(m *consumer.Message) error {
			_, err := store.Do(b.Context(), requestFor(m), func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
				return nil, Record(ctx, tx, m)
			})
			return err
		})
	})
	b.Run("TransactionPerMessageByHand", func(b *testing.B) {
		f := newBench(b, d)
		f.Exec("CREATE TABLE seen (id VARCHAR(64) NOT NULL PRIMARY KEY)")
		workers := callers
		if d.SingleWriter {
			workers = 1
		}
		measureSingly(b, nil, workers, func(m *consumer.Message) error {
			tx, err := f.DB.BeginTx(b.Context(), nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			for _, table := range []string{"seen", "effects"} {
				if _, err := tx.ExecContext(b.Context(), "INSERT INTO "+table+" (id) VALUES (?)", m.ID()); err != nil {
					return err
				}
			}
			return tx.Commit()
		})
	})
}

func newBench(b *testing.B, d Database) *Fixture {
	f := New(b, d)
	f.DB.SetMaxIdleConns(64)
	f.Exec("CREATE TABLE totals (id INT PRIMARY KEY, n BIGINT)")
	f.Exec("INSERT INTO totals VALUES (1, 0)")
	var err error
	f.Store, err = d.NewStore(b.Context(), f.DB, sqldedup.Config{Name: "billing", Logger: slog.New(slog.DiscardHandler)})
	Must(b, err)
	b.Cleanup(func() {
		var n int
		Must(b, f.DB.QueryRow("SELECT COUNT(*) FROM effects").Scan(&n))
		Equal(b, "number of effects", n, b.N)
	})
	return f
}

func recordAll(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
	args := make([]any, len(fresh))
	for i, m := range fresh {
		args[i] = m.ID()
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO effects (id) VALUES (?)"+strings.Repeat(",(?)", len(fresh)-1), args...)
	return err
}

func measureSingly(b *testing.B, values [][]byte, workers int, handle func(*consumer.Message) error) {
	measure(b, values, func() consumer.Pace { return consumer.Pace{MaxRun: 1, Workers: workers} },
		func(run []*consumer.Message) (int, error) { return 1, handle(run[0]) })
}

// measure feeds b.N messages to handle at the pace asked for, as a consumer with a backlog does.
// They take turns at values, or have 200 bytes if there are none.
func measure(b *testing.B, values [][]byte, pace func() consumer.Pace, handle func([]*consumer.Message) (int, error)) {
	if values == nil {
		values = [][]byte{make([]byte, 200)}
	}
	backlog := make([]*consumer.Message, 0, b.N)
	for i := range b.N {
		backlog = append(backlog, consumer.NewMessage(kafka.Message{
			Topic: "orders", Offset: int64(i), Time: time.Now(), Key: fmt.Append(nil, i), Value: values[i%len(values)],
		}, rand.Text(), 1))
	}
	b.ReportAllocs()
	b.ResetTimer()
	var group sync.WaitGroup
	unfinished := make(chan []*consumer.Message)
	for busy := 0; len(backlog) > 0 || busy > 0; {
		if p := pace(); len(backlog) > 0 && busy < p.Workers {
			run := backlog[:min(p.MaxRun, len(backlog))]
			backlog, busy = backlog[len(run):], busy+1
			group.Go(func() {
				done, err := handle(run)
				if err != nil {
					b.Error(err)
					done = len(run)
				}
				unfinished <- run[done:]
			})
			continue
		}
		backlog, busy = append(backlog, <-unfinished...), busy-1
	}
	group.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
}
