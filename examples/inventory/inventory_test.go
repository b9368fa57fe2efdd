package inventory_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/inventory"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func TestStockIsNeverOversold(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	must(err)
	defer func() { must(db.Close()) }()
	_, err = db.Exec(inventory.Schema)
	must(err)
	_, err = db.Exec("INSERT INTO stock VALUES (?, 5), (?, 1)", []byte("cup"), []byte("pot"))
	must(err)
	store, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "inventory"})
	must(err)
	box, err := outbox.SQLite(t.Context(), db, outbox.Config{})
	must(err)
	tester := deduptest.New(t, deduptest.Config{Store: store, Handler: store.Handler(inventory.Reserve), Outbox: box})

	const set = `[{"sku": "cup", "quantity": 2}, {"sku": "pot", "quantity": 1}]`
	for _, step := range []struct {
		id, lines    string
		want         deduptest.Outcome
		event, stock string
	}{
		{"o1", set, deduptest.Applied, `{"order":"o1","reserved":true}`, "3,0"},
		{"o1", set, deduptest.Duplicate, "", "3,0"},
		{"o2", set, deduptest.Applied, `{"order":"o2","reserved":false,"reason":"pot is out of stock"}`, "3,0"},
		{"o2", set, deduptest.Duplicate, "", "3,0"},
		{"o3", `[{"sku": "cup", "quantity": 1}, {"sku": "pot", "quantity": -1}]`, deduptest.Parked, "", "3,0"},
		{"o4", `not JSON`, deduptest.Parked, "", "3,0"},
		{"o5", `[{"sku": "cup", "quantity": 3}]`, deduptest.Applied, `{"order":"o5","reserved":true}`, "0,0"},
	} {
		got := tester.Deliver(producer.WithID(kafka.Message{Topic: "orders", Key: []byte(step.id), Value: []byte(step.lines)}, step.id))
		var events, stock string
		for _, event := range got.Events {
			events += string(event.Value)
		}
		must(db.QueryRow("SELECT group_concat(available ORDER BY sku) FROM stock").Scan(&stock))
		if got.Outcome != step.want || events != step.event || stock != step.stock {
			t.Errorf("got %s (%v) with %s and stock %s; want %+v", got.Outcome, got.Err, events, stock, step)
		}
	}
}
