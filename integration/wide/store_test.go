package wide

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/must"
)

// shop is a store whose handlers write a row for each order. No key stops a second row.
type shop struct {
	*sqldedup.Store
	db *sql.DB
}

func newShop(b *testing.B, d database) *shop {
	b.Helper()
	db := d.open(b)
	_, err := db.ExecContext(b.Context(), "CREATE TABLE orders (id INT NOT NULL)")
	must.Succeed(b, err)
	return &shop{openStore(b, d, db, sqldedup.Config{}), db}
}

func openStore(b *testing.B, d database, db *sql.DB, config sqldedup.Config) *sqldedup.Store {
	b.Helper()
	open := sqldedup.MySQL
	if d == sqlite {
		open = sqldedup.SQLite
	}
	config.Name, config.Logger = "billing", quiet
	store, err := open(b.Context(), db, config)
	must.Succeed(b, err)
	return store
}

func placeOrder(ctx context.Context, tx *sqldedup.Tx, id string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?)", id)
	return err
}

// placeOrders writes all rows in one statement.
func placeOrders(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
	ids := make([]any, len(fresh))
	for i, m := range fresh {
		ids[i] = m.ID()
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?)"+strings.Repeat(",(?)", len(ids)-1), ids...)
	return err
}

func (s *shop) wantOrders(b *testing.B, n int) {
	b.Helper()
	wantCount(b, s.db, n, "SELECT COUNT(*) FROM orders")
	wantCount(b, s.db, n, "SELECT COUNT(DISTINCT id) FROM orders")
}

// run feeds h until the store has applied and parked that many messages since it was opened.
func (s *shop) run(b *testing.B, c *cluster, h consumer.Handler, applied, parked int) {
	b.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for b.Context().Err() == nil {
			if stats := s.Stats(); stats.Applied >= int64(applied) && stats.Parked >= int64(parked) {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	member := c.consumer(b, consumer.Config{GroupID: "billing", Topics: []string{"orders"}})
	runUntil(b, member, h, done)
	must.Succeed(b, member.Close())
}

// BenchmarkHandlers applies n messages of 1,000 keys with each kind of handler.
func BenchmarkHandlers(b *testing.B) {
	one := func(s *shop) consumer.Handler {
		return s.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			return placeOrder(ctx, tx, m.ID())
		})
	}
	batch := func(s *shop) consumer.Handler { return s.BatchHandler(placeOrders) }
	effect := func(s *shop) consumer.Handler {
		return s.EffectHandler(
			func(context.Context, sqldedup.Effect, *consumer.Message) ([]byte, error) { return nil, nil },
			func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, _ []byte) error {
				return placeOrder(ctx, tx, m.ID())
			})
	}
	for _, kind := range []struct {
		name    string
		handler func(*shop) consumer.Handler
		n, size int
	}{
		{"Handler", one, 1000, small}, {"Batch", batch, 5000, small}, {"Effect", effect, 200, small}, {"Large", one, 50, large},
	} {
		b.Run(kind.name, func(b *testing.B) {
			eachDatabase(b, func(b *testing.B, d database) {
				tenfold(b, kind.n, func(b *testing.B, n int) {
					c, s := newCluster(b, setup{}), newShop(b, d)
					c.fill(b, load{topic: "orders", n: n, size: kind.size, keys: 1000}, 8)
					measure(b, n, func() { s.run(b, c, kind.handler(s), n, 0) })
					s.wantOrders(b, n)
				})
			})
		})
	}
}

// BenchmarkDo shares n requests among callers.
func BenchmarkDo(b *testing.B) {
	for _, shape := range []struct{ callers, n, size int }{{1, 20, small}, {200, 200, small}, {1, 10, large}} {
		b.Run(fmt.Sprintf("callers=%d,size=%d", shape.callers, shape.size), func(b *testing.B) {
			eachDatabase(b, func(b *testing.B, d database) {
				tenfold(b, shape.n, func(b *testing.B, n int) {
					s, body := newShop(b, d), text()[:shape.size]
					measure(b, n, func() {
						together(b, shape.callers, func(caller int) (err error) {
							for i := caller; i < n && err == nil; i += shape.callers {
								request := dedup.Request{Scope: "orders", ID: strconv.Itoa(i), Payload: body}
								_, err = s.Do(b.Context(), request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
									return []byte("created"), placeOrder(ctx, tx, request.ID)
								})
							}
							return err
						})
					})
					s.wantOrders(b, n)
				})
			})
		})
	}
}

// BenchmarkAuditAndPrune audits n applied messages, and then prunes their ids.
func BenchmarkAuditAndPrune(b *testing.B) {
	eachDatabase(b, func(b *testing.B, d database) {
		tenfold(b, 5000, func(b *testing.B, n int) {
			c, s := newCluster(b, setup{}), newShop(b, d)
			c.fill(b, load{topic: "orders", n: n, size: small}, 8)
			s.run(b, c, s.BatchHandler(placeOrders), n, 0)
			pruner := openStore(b, d, s.db, sqldedup.Config{Retention: time.Millisecond})
			var applied, pruned int
			measure(b, n, func() {
				step(b, "audit", func() {
					config := consumer.Config{Brokers: c.addrs, GroupID: "billing", Logger: quiet}
					for finding, err := range dedup.Audit(b.Context(), s, config, consumer.Range{Topic: "orders"}) {
						if err != nil || finding.Status != dedup.Applied {
							b.Fatalf("the audit found %v: %v", finding.Status, err)
						}
						applied++
					}
				})
				step(b, "prune", func() {
					var err error
					pruned, err = pruner.Prune(b.Context())
					must.Succeed(b, err)
				})
			})
			if applied != n || pruned != n {
				b.Fatalf("of %d messages, %d were audited and %d pruned", n, applied, pruned)
			}
		})
	})
}
