package kafkago_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/kafkago"
)

var errCrash = errors.New("crashed")

// crashing dies between the effect and the commit of one offset.
type crashing struct {
	*kafka.Reader
	at int64
}

func (r crashing) CommitMessages(ctx context.Context, messages ...kafka.Message) error {
	if messages[0].Offset == r.at {
		return errCrash
	}
	return r.Reader.CommitMessages(ctx, messages...)
}

func TestResendRedeliveryAndConflictHaveNoEffect(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster := brokertest.New(t)
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	must(err, cluster.CreateTopic(ctx, "orders", 1))
	defer func() { must(db.Close()) }()
	_, err = db.ExecContext(ctx, "CREATE TABLE bookings (customer TEXT, cents INTEGER)")
	must(err)
	store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "billing"})
	must(err)

	order := func(id, cents string) kafka.Message {
		return kafka.Message{Key: []byte("customer-1"), Value: []byte(cents), Headers: []kafka.Header{{Key: "idempotency-key", Value: []byte(id)}}}
	}
	writer := &kafka.Writer{Addr: kafka.TCP(cluster.Addrs()...), Topic: "orders", RequiredAcks: kafka.RequireAll, BatchSize: 5}
	must(writer.WriteMessages(ctx, order("a", "1"), order("b", "20"), order("a", "1"), order("b", "99"), order("c", "300")), writer.Close())

	for _, crashAt := range []int64{1, 4} {
		reader := kafka.NewReader(kafka.ReaderConfig{Brokers: cluster.Addrs(), GroupID: "billing", Topic: "orders", MaxWait: 50 * time.Millisecond})
		if err := kafkago.Bill(ctx, crashing{reader, crashAt}, store); !errors.Is(err, errCrash) {
			t.Error(err)
		}
		must(reader.Close())
	}
	var total int
	must(db.QueryRowContext(ctx, "SELECT SUM(cents) FROM bookings").Scan(&total))
	if stats := store.Stats(); total != 321 || stats.Duplicates != 2 || stats.Conflicts != 1 {
		t.Errorf("booked %d cents; %+v", total, stats)
	}
}
