package commands_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/internal/opscontract"
)

func run(t *testing.T, args ...string) (string, error) {
	out, err := brokerproc.Command(t.Context(), args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return string(out), err
}

func onKafka(t *testing.T) opscontract.Rig {
	cluster := kafkatest.Shared(t)
	return opscontract.Rig{Run: run, Brokers: cluster.Addrs(), Topic: cluster.Topic}
}

func database(t *testing.T, server mysqltest.Server) opscontract.Database {
	config := server.Config(t)
	return opscontract.Database{DB: mysqltest.Open(t, config), Open: sqldedup.MySQL, Flags: []string{"--mysql", config.FormatDSN()}}
}

func TestParkedAuditAndDoctorOnKafka(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, opscontract.Rig){
		"DeadLetters": opscontract.DeadLetters, "OldLetter": opscontract.OldLetter, "RivalRetries": opscontract.RivalRetries, "Doctor": opscontract.Doctor,
		"RestampingTopic": opscontract.RestampingTopic, "LettersOfTwoGroups": opscontract.LettersOfTwoGroups,
		"ParkedInMySQL":   func(t *testing.T, rig opscontract.Rig) { opscontract.Parked(t, rig, database(t, mysqltest.MySQL)) },
		"ParkedInMariaDB": func(t *testing.T, rig opscontract.Rig) { opscontract.Parked(t, rig, database(t, mysqltest.MariaDB)) },
		"AuditOfMySQL": func(t *testing.T, rig opscontract.Rig) {
			d := database(t, mysqltest.MySQL)
			handler := d.Store(t).Handler(func(context.Context, *sqldedup.Tx, *consumer.Message) error { return nil })
			opscontract.Conflicts(t, rig, handler, append(d.Flags, "--store", "billing")...)
			opscontract.Audit(t, rig, handler, append(d.Flags, "--store", "billing")...)
		},
		"AuditOfRedis": func(t *testing.T, rig opscontract.Rig) {
			name := redistest.Name(t)
			guard, err := redisdedup.New(t.Context(), redistest.Client(t), redisdedup.Config{Name: name, HashTag: name + "-tag"})
			must.Succeed(t, err)
			handler := guard.Handler(func(context.Context, *redisdedup.Lease, *consumer.Message) error { return nil })
			flags := []string{"--redis", redistest.URL(t), "--store", name, "--hash-tag", name + "-tag"}
			opscontract.Conflicts(t, rig, handler, flags...)
			opscontract.Audit(t, rig, handler, flags...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, onKafka(t))
		})
	}
}

// examine wants each of the findings, as in "failure settings", and each of the words in their text.
func examine(t *testing.T, subject string, flags, want []string, words ...string) {
	t.Helper()
	out, err := run(t, append([]string{"doctor", "--json"}, flags...)...)
	found, text := opscontract.Findings(t, out, err, subject)
	if !slices.Equal(found, want) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		t.Errorf("got %q:\n%swant %q, with %q", found, text, want, words)
	}
}
