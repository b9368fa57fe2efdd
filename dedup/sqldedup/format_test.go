package sqldedup_test

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// Users' databases hold these. A change that fails a test here needs a new format, not new files.
var (
	//go:embed testdata/format1_mysql.sql
	format1MySQL string
	//go:embed testdata/format1_sqlite.sql
	format1SQLite string
	//go:embed testdata/format1_rows.sql
	format1Rows string
)

func TestSchemasAreThoseOfFormat1(t *testing.T) {
	contract.Equal(t, "MySQL", strings.Fields(strings.Join(sqldedup.MySQLSchema(), "; ")+";"), strings.Fields(format1MySQL))
	contract.Equal(t, "SQLite", strings.Fields(strings.Join(sqldedup.SQLiteSchema(), "; ")+";"), strings.Fields(format1SQLite))
}

// format1 is a store on a database that was made by the literal statements.
func format1(t *testing.T) *contract.Fixture {
	return contract.New(t, sqliteWith(func(t testing.TB) *sql.DB {
		db := sqliteInMemory().Open(t)
		_, err := db.Exec(format1SQLite + format1Rows)
		contract.Must(t, err)
		return db
	}))
}

var format1Request = dedup.Request{Scope: "tenant", ID: "r1", Payload: []byte("body")}

func format1Log() []*consumer.Message {
	log := contract.Dated("x1 a1=10 a1=99 p1=bad p2=20 d1=bad n1=nameless c1=30")
	log[3].Headers = []kafka.Header{{Key: "trace", Value: []byte("t1")}}
	log[6].Key = nil
	log[6] = consumer.NewMessage(log[6].Message, "", 1)
	return log
}

// history leaves a row in every table, and a claim in every state.
func history(t *testing.T, f *contract.Fixture) {
	log := format1Log()
	h := f.Handler(func(_ context.Context, _ *sqldedup.Tx, m *consumer.Message) error {
		if string(m.Value) == "bad" {
			return consumer.Permanent(errors.New("refused"))
		}
		return nil
	})
	contract.Deliver(t, h, log[:1])
	f.Age()
	f.WantPruned(1)
	for i := range 7 {
		contract.Consume(t, h, log[i:i+1])
	}
	contract.Must(t, f.Store.Discard(t.Context(), f.SeqOf("d1")))
	_, err := f.Do(format1Request, []byte("receipt"))
	contract.Must(t, err)
	failedCall(t, f, log[7])
}

// failedCall returns what the call for m was told.
func failedCall(t *testing.T, f *contract.Fixture, m *consumer.Message) (told sqldedup.Effect) {
	h := f.Store.EffectHandler(func(_ context.Context, effect sqldedup.Effect, _ *consumer.Message) ([]byte, error) {
		told = effect
		return nil, io.ErrUnexpectedEOF
	}, nil)
	_, err := contract.Handle(t.Context(), h, []*consumer.Message{m})
	contract.WantError(t, err, io.ErrUnexpectedEOF)
	return told
}

func TestRowsAreWrittenInFormat1(t *testing.T) {
	want, got := format1(t), contract.New(t, sqliteInMemory())
	history(t, got)
	for _, table := range want.Rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'onceward_*'") {
		// These differ between runs, or are for people.
		columns := want.Rows("SELECT 'quote(' || name || ')' FROM pragma_table_info(?) "+
			"WHERE name NOT IN ('token', 'claimed_at', 'seen_at', 'parked_at', 'started_at', 'reason')", table)
		query := "SELECT " + strings.Join(columns, " || ' ' || ") + " FROM " + table + " ORDER BY 1"
		if len(want.Rows(query)) == 0 {
			t.Errorf("no row of %s is pinned", table)
		}
		contract.Equal(t, table, got.Rows(query), want.Rows(query))
	}
}

func TestDatabaseOfFormat1OpensWhole(t *testing.T) {
	f, log, written := format1(t), format1Log(), time.UnixMilli(1_700_000_000_000)
	retention, err := f.Store.RecordedRetention(t.Context())
	contract.Must(t, err)
	contract.Equal(t, "retention", retention, time.Hour)

	claims, err := f.Store.Lookup(t.Context(), append(log, contract.Dated("y1")...))
	contract.Must(t, err)
	contract.Equal(t, "claims", fmt.Sprint(claims), "[{parked false 0 0} {applied false 0 1} {applied true 0 1} {parked false 0 3} "+
		"{parked false 0 4} {discarded false 0 5} {parked false 0 6} {unclaimed false -1 -1} {expired false -1 -1}]")

	var conflicts []dedup.Conflict
	for conflict, err := range f.Store.Conflicts(t.Context()) {
		contract.Must(t, err)
		conflicts = append(conflicts, conflict)
	}
	contract.Equal(t, "conflicts", conflicts, []dedup.Conflict{{ID: "a1", Message: log[2].Message, SeenAt: written}})

	var parked []string
	for p, err := range f.Store.Parked(t.Context()) {
		contract.Must(t, err)
		contract.Equal(t, "parked message", p.Message, log[p.Message.Offset].Message)
		contract.Equal(t, "time of parking", p.ParkedAt, written)
		parked = append(parked, fmt.Sprintf("%d %q %q blocker=%t permanent=%t copy=%t attempts=%d",
			p.Seq, p.ID, p.Reason, p.Blocker, p.Permanent, p.MayBeCopy, p.Attempts))
	}
	contract.Equal(t, "parked", parked, []string{
		`1 "x1" "too old" blocker=true permanent=true copy=true attempts=1`,
		`2 "p1" "refused" blocker=true permanent=true copy=false attempts=1`,
		`5 "" "no id" blocker=true permanent=true copy=true attempts=1`,
		`3 "p2" "" blocker=false permanent=false copy=false attempts=0`,
	})

	result, err := f.Do(format1Request, nil)
	contract.Must(t, err)
	contract.Equal(t, "result", result, dedup.Result{Duplicate: true, Value: []byte("receipt")})
	contract.Equal(t, "effect", failedCall(t, f, log[7]), sqldedup.Effect{IdempotencyKey: "429db97429dc2f23e315826dbbb3c975", MayHaveRun: true})

	// A replay applies nothing, and a new message of a parked key joins its queue.
	h := f.Handler(contract.Record)
	contract.Deliver(t, h, append(log[:7:7], contract.Dated("y1 p3")[1]))
	f.WantEffects("")
	contract.Must(t, f.Store.Retry(t.Context(), 2))
	f.MaintainUntil(func() bool { return len(f.Effects()) == 3 }, h)
	f.WantEffects("p1 p2 p3")
}
