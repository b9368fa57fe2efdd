package outbox

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

// Users have these statements in their migrations. Other tables need another formatVersion.
func TestTablesKeepTheirStoredForm(t *testing.T) {
	for file, schema := range map[string][]string{"testdata/format1-mysql.sql": MySQLSchema(), "testdata/format1-sqlite.sql": SQLiteSchema()} {
		want, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(strings.Fields(string(want)), strings.Fields(strings.Join(schema, "; ")+";")); diff != "" {
			t.Errorf("%s: %s", file, diff)
		}
	}
}

func TestRowsKeepTheirStoredForm(t *testing.T) {
	// A message of 1,024 bytes is the largest small one.
	for _, c := range []struct {
		valueBytes int
		want       string // size, message and large_message
	}{
		{994, "1024,x'0e0e6f726465722d37c40f" + strings.Repeat("00", 994) + "021e6964656d706f74656e63792d6b65790237',NULL"},
		{995, "1025,NULL,x'0e0e6f726465722d37c60f" + strings.Repeat("00", 995) + "021e6964656d706f74656e63792d6b65790237'"},
	} {
		m := kafka.Message{Topic: "events", Key: []byte("order-7"), Value: make([]byte, c.valueBytes), Time: time.UnixMilli(7)}
		row, err := encode(t.Context(), producer.WithID(m, "7"), time.UnixMilli(9))
		if err != nil {
			t.Fatal(err)
		}
		var tx plainTx
		if err := (newRows{row}).write(t.Context(), &tx); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff([]string{
			"INSERT INTO onceward_outbox_keys (key_hash) VALUES (1085569309470017938) /*! ON DUPLICATE KEY UPDATE reused_at = UNIX_TIMESTAMP() */",
			"INSERT INTO onceward_outbox (topic, key_hash, enqueued_at, size, message, large_message) VALUES (x'6576656e7473',1085569309470017938,9," + c.want + ")",
		}, tx.statements); diff != "" {
			t.Error(diff)
		}
	}
}

// Relays of two releases share the keys during an upgrade.
func TestLeasesKeepTheirStoredForm(t *testing.T) {
	const stored = `[{"relay":"a","buckets":9223372036854775810,"expires":7000,"length":5000,"leaving":true,"stalled":true},` +
		`{"relay":"b","buckets":1,"expires":8000,"length":200}]`
	want := []lease{
		{Relay: "a", Buckets: 1<<63 | 1<<1, Expires: 7000, Length: 5000, Leaving: true, Stalled: true},
		{Relay: "b", Buckets: 1, Expires: 8000, Length: 200},
	}
	if got, err := json.Marshal(want); err != nil || string(got) != stored {
		t.Errorf("stored as %s, %v", got, err)
	}
	var got []lease
	if err := json.Unmarshal([]byte(stored), &got); err != nil || !slices.Equal(got, want) {
		t.Errorf("read as %+v, %v", got, err)
	}
	if got := inBuckets(want[0].Buckets); got != "(key_hash % 64 IN (1,63))" {
		t.Errorf("its rows are those where %s", got)
	}
}
