package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/opscontract"
)

func runOperation(t *testing.T, args ...string) (string, error) {
	out, _, err := onceward(t, "", args...)
	return out, err
}

func operationsRig(t *testing.T) opscontract.Rig {
	brokers := brokertest.New(t).Addrs()
	client, err := admin.New(brokers, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return opscontract.Rig{Run: runOperation, Brokers: brokers, Topic: func(t testing.TB, partitions int, settings ...string) string {
		topic := admin.NewTopic{Name: rand.Text(), Partitions: int32(partitions), Replicas: 3, Settings: map[string]string{}}
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			topic.Settings[name] = value
		}
		if err := client.CreateTopic(t.Context(), topic); err != nil {
			t.Fatal(err)
		}
		return topic.Name
	}}
}

// sqliteDatabase has a name that a URI would misread.
func sqliteDatabase(t *testing.T) (d opscontract.Database, path string) {
	path = filepath.Join(t.TempDir(), "orders #1 100%.db")
	dsn := path + "?_pragma=journal_mode(WAL)&_pragma=busy_timeout(5000)"
	db, err := sql.Open("sqlite", dsn)
	if err == nil {
		err = db.PingContext(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return opscontract.Database{DB: db, Open: sqldedup.SQLite, Flags: []string{"--sqlite", dsn}}, path
}

func TestOperations(t *testing.T) {
	rig := operationsRig(t)
	for name, test := range map[string]func(*testing.T, opscontract.Rig){
		"DeadLetters": opscontract.DeadLetters, "OldLetter": opscontract.OldLetter, "RivalRetries": opscontract.RivalRetries, "Doctor": opscontract.Doctor,
		"RestampingTopic": opscontract.RestampingTopic, "LettersOfTwoGroups": opscontract.LettersOfTwoGroups,
		"Parked": func(t *testing.T, rig opscontract.Rig) {
			d, _ := sqliteDatabase(t)
			opscontract.Parked(t, rig, d)
		},
		"Audit": func(t *testing.T, rig opscontract.Rig) {
			d, _ := sqliteDatabase(t)
			handler := d.Store(t).Handler(func(context.Context, *sqldedup.Tx, *consumer.Message) error { return nil })
			opscontract.Conflicts(t, rig, handler, append(d.Flags, "--store", "billing")...)
			opscontract.Audit(t, rig, handler, append(d.Flags, "--store", "billing")...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig)
		})
	}
}

func TestDoctorSeesANodeThatDoesNotSync(t *testing.T) {
	for want, cluster := range map[int]*brokertest.Cluster{3: brokertest.New(t), 0: brokertest.New(t, brokertest.Durable)} {
		out, err := runOperation(t, "doctor", "--brokers", strings.Join(cluster.Addrs(), ","))
		if got := strings.Count(out, "without --no-sync"); err != nil || got != want {
			t.Errorf("%d nodes are named; want %d: %v\n%s", got, want, err, out)
		}
	}
}

// idleStore returns the file of a store that has claimed an id, and that nobody has open.
func idleStore(t *testing.T, journal string) string {
	d, path := sqliteDatabase(t)
	_, err := d.Store(t).Do(t.Context(), dedup.Request{ID: "a"}, func(ctx context.Context, _ *sqldedup.Tx) ([]byte, error) { return nil, ctx.Err() })
	if err == nil {
		_, err = d.DB.ExecContext(t.Context(), "PRAGMA journal_mode = "+journal)
	}
	if err != nil || d.DB.Close() != nil {
		t.Fatal(err)
	}
	return path
}

func TestLookingAtSQLiteLeavesItsFolderAsItWas(t *testing.T) {
	for journal, other := range map[string]string{"WAL": "DELETE", "DELETE": "WAL"} {
		path := idleStore(t, journal)
		before, _ := os.ReadFile(path)
		for _, command := range [][]string{{"doctor"}, {"parked", "list"}} {
			look := func(dsn string) (string, error) {
				return runOperation(t, append(command, "--store", "billing", "--sqlite", dsn)...)
			}
			if out, err := look(path + "?_pragma=auto_vacuum(1)&_pragma=journal_mode(" + other + ")"); err != nil {
				t.Errorf("%s: %v\n%s", command, err, out)
			}
			if out, err := look(path + "x"); err == nil || !strings.Contains(out+err.Error(), "does not exist") {
				t.Errorf("%s on a mistyped path: %v\n%s", command, err, out)
			}
		}
		files, _ := os.ReadDir(filepath.Dir(path))
		if after, _ := os.ReadFile(path); len(files) != 1 || len(before) == 0 || !slices.Equal(before, after) {
			t.Errorf("in mode %s the file has changed, or is not alone: %v", journal, files)
		}
	}
}

func TestDoctorJudgesSQLiteByTheServicesDSN(t *testing.T) {
	path := idleStore(t, "DELETE")
	for query, want := range map[string]string{
		"":                               "",
		"?_pragma=synchronous(NORMAL)":   "synchronous is 1: put _pragma=synchronous(FULL) in the DSN\n",
		"?_sync=0":                       "synchronous is 0: put _pragma=synchronous(FULL) in the DSN\n",
		"?_pragma=journal_mode%3Dmemory": "journal_mode is memory, so half a transaction may persist: put _pragma=journal_mode(WAL) in the DSN\n",
	} {
		out, err := runOperation(t, "doctor", "--json", "--sqlite", path+query)
		if _, got := opscontract.Findings(t, out, err, "SQLite"); got != want || (err == nil) != (want == "") {
			t.Errorf("%s: got %q and %v; want %q", query, got, err, want)
		}
	}
}

func TestNoErrorAboutAStoreShowsItsPassword(t *testing.T) {
	for _, flags := range [][]string{
		{"--mysql", "app:hunter2@db/orders"}, {"--mysql", "mysql://app:hunter2@db:3306/orders"}, {"--mysql", "app:hunter2/orders"},
		{"--mysql", "app:hunter2@tcp(db)/"}, {"--mysql", "app:hunter2@tcp(db)/orders?tls=own"},
		{"--redis", "redis://:hunter2%zz@cache"}, {"--redis", ":hunter2@cache"},
		{"--redis", "redis://:hunter2@cache?master_name=m&db=x"},
		{"--sqlite", "app:hunter2@tcp(db)/orders"}, {"--sqlite", "redis://:hunter2@cache"},
	} {
		if out, err := runOperation(t, append([]string{"doctor"}, flags...)...); err == nil || strings.Contains(out+err.Error(), "hunter2") ||
			!strings.Contains(out, "DSN") && !strings.Contains(out, "URL") {
			t.Errorf("%s: %v\n%s", flags, err, out)
		}
	}
}

func TestStoreComesFromTheEnvironmentUnlessOneIsTyped(t *testing.T) {
	path := idleStore(t, "WAL")
	t.Setenv("ONCEWARD_STORE", "billing")
	t.Setenv("ONCEWARD_SQLITE_DSN", path)
	if _, err := runOperation(t, "parked", "list"); err != nil {
		t.Error(err)
	}
	t.Setenv("ONCEWARD_MYSQL_DSN", "unreadable")
	if _, err := runOperation(t, "parked", "list"); err == nil || !strings.Contains(err.Error(), "both MySQL and SQLite") {
		t.Errorf("with two servers: %v", err)
	}
	if _, err := runOperation(t, "parked", "list", "--sqlite", path); err != nil {
		t.Error(err)
	}
	if _, err := runOperation(t, "parked", "list", "--sqlite", ""); err == nil || !strings.Contains(err.Error(), "--sqlite is empty") {
		t.Errorf("with an empty flag: %v", err)
	}
}
