package main

import (
	"database/sql"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/integration/redistest"
)

// asCommand makes the test binary the command itself.
const asCommand = "ONCEWARD_TORTURE_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(specVariable) != "" || os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

func find(t *testing.T, pattern, output string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("no %s in:\n%s", pattern, output)
	}
	return match[len(match)-1]
}

// pass runs the command, with ONCEWARD_SEED if that is set, and returns its output.
func pass(t *testing.T, args ...string) string {
	t.Helper()
	if seed := os.Getenv("ONCEWARD_SEED"); seed != "" {
		args = append(args, "--seed", seed)
	}
	var out strings.Builder
	if code := command(t.Context(), args, &out); code != 0 {
		t.Fatalf("exit code %d; repeat it with ONCEWARD_SEED:\n%s", code, &out)
	}
	t.Log(&out)
	if _, err := os.Stat(find(t, `working in (.*)`, out.String())); !os.IsNotExist(err) {
		t.Errorf("the folder is left: %v", err)
	}
	return out.String()
}

func TestFaultsOnSQLite(t *testing.T) {
	t.Parallel()
	find(t, `(?s)faults: [1-9].*effects: [1-9].*anomalies: 0\n$`, pass(t, "--duration", "12s"))
}

func TestFaultsOnMySQLAndRedis(t *testing.T) {
	t.Parallel()
	config := mysqltest.Config(t)
	name := find(t, `keys are named (\w+)`, pass(t, "--duration", "12s", "--mysql", config.FormatDSN(), "--redis", redistest.URL(t)))
	err := mysqltest.Open(t, config).QueryRowContext(t.Context(), "SHOW DATABASES LIKE '"+name+"'").Scan(new(string))
	if !errors.Is(err, sql.ErrNoRows) {
		t.Errorf("the database is left: %v", err)
	}
	if left, err := redistest.Client(t).Keys(t.Context(), "*"+name+"*").Result(); err != nil || len(left) > 0 {
		t.Errorf("%d keys are left: %v", len(left), err)
	}
}

func TestAProducerWhoseBrokersAreAway(t *testing.T) {
	t.Parallel()
	find(t, `(?s)sender1 .*anomalies: 0\n$`, pass(t, "--mode", "away", "--duration", "3s"))
}

func TestBadUsageIsRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--mode fast":               "give one of away, behind, faults, soak",
		"--duration 0s":             "--duration is 0s",
		"--rate 0":                  "--rate is 0",
		"--backlog -1":              "--backlog is -1",
		"--mode away --redis x":     "uses no database",
		"30s":                       `"30s" is no flag`,
		"--mysql nonsense":          "--mysql: invalid DSN",
		"--redis redis://:secret@%": "--redis: invalid URL escape",
	} {
		var out strings.Builder
		if code := command(t.Context(), strings.Fields(args), &out); code == 0 || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "secret") {
			t.Errorf("%s: exit code %d, and no %q in:\n%s", args, code, want, &out)
		}
	}
}
