package main

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/tlstest"
)

func TestClientsReachASecuredCluster(t *testing.T) {
	const password = "open sesame "
	authority := tlstest.NewAuthority(t)
	server, own := authority.Issue(t, time.Hour), authority.Issue(t, time.Hour)
	serverTLS, err := broker.LoadTLS(server.CertFile, server.KeyFile, authority.CertFile)
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := broker.Start(t.Context(), broker.Config{
		Dir: t.TempDir(), Nodes: 1, NoSync: true, Security: broker.Security{TLS: serverTLS, Users: map[string]string{"ops": password}},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()
	t.Setenv("ONCEWARD_BROKERS", cluster.Addrs()[0])
	refused := func(words string, flags ...string) {
		t.Helper()
		_, _, err := onceward(t, "", append([]string{"topic", "list"}, flags...)...)
		if expectError(t, err, words); strings.Contains(err.Error(), "sesame") || strings.Contains(err.Error(), "Dialer") {
			t.Error(err)
		}
	}
	refused("give --tls")
	refused("with --tls-ca", "--tls")
	t.Setenv("ONCEWARD_TLS_CA", authority.CertFile)
	t.Setenv("ONCEWARD_TLS_CERT", own.CertFile)
	refused("needs both")
	t.Setenv("ONCEWARD_TLS_KEY", own.KeyFile)
	refused("--tls-ca is empty", "--tls-ca=")
	refused("holds no PEM certificate", "--tls-ca", own.KeyFile)
	refused("--tls-server-name", "--tls-server-name=other")
	refused("give --sasl-user")
	refused("needs a password", "--sasl-user=ops")
	refused("give a login with --sasl-user", "--brokers", "ops:sesame@"+cluster.Addrs()[0])
	t.Setenv(passwordVariable, "close sesame")
	refused("needs --sasl-user")
	t.Setenv("ONCEWARD_SASL_USER", "ops")
	refused("Check --sasl-user")
	refused("must be SCRAM-SHA-512", "--sasl-mechanism=GSSAPI")

	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("\ufeff"+password+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, "[]\n", "topic", "list", "--json", "--sasl-password-file", file, "--sasl-mechanism=plain")
	t.Setenv(passwordVariable, password)
	expectOutput(t, "Created topic t with 1 partition of 1 replica.\n", "topic", "create", "t", "--partitions=1", "--sasl-mechanism=SCRAM-SHA-256")
	if _, _, err := onceward(t, "a", "produce", "t"); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, "a\n", "consume", "t")
	t.Setenv("ONCEWARD_TIMEOUT", "5")
	refused("$ONCEWARD_TIMEOUT")
	expectOutput(t, "[]\n", "group", "list", "--json", "--timeout=1m")
}

func TestMistakesSayWhatToDo(t *testing.T) {
	_, brokers := clusterWithTopic(t)
	for line, want := range map[string]string{
		"topic lsit":                               "did you mean list?",
		"completion bsh":                           "did you mean bash",
		"topics list":                              "did you mean topic?",
		"topic create u --partition 3":             "did you mean --partitions?",
		"topic list -psesame":                      "unknown flag: -p; ",
		"produce t --json --raw":                   "--json and --raw do not go together",
		"produce t --lines 0-":                     "from 1 on",
		"topic describe":                           "NAME is missing",
		"topic describe t u":                       `"u" is one argument too many`,
		"topic describe \x1b[2J":                   `"\x1b[2J" must be 1 to 249`,
		"topic create u":                           "give --partitions",
		"topic create u --partitions 1 --set a":    "NAME=VALUE",
		"topic create u --partitions 1 --set a=b":  "invalid configuration",
		"consume t --from 2026-03-01":              "2026-03-01T12:00:00Z",
		"consume t --partition 1":                  "has 0 to 0",
		"topic coalesce t u --compression=":        "--compression is empty",
		"parked show 1 --value --json":             "--value and --json do not go together",
		"produce t --id-field a --id-prefix b":     "do not go together",
		"consume t --group=":                       "--group is empty",
		"group reset g --to latest --topic= --yes": "--topic is empty",
		"group reset g --to latest --yes":          "onceward group list",
	} {
		_, _, err := onceward(t, "", append(strings.Fields(line), brokers)...)
		expectError(t, err, want)
	}
}

func TestDescribeOutlivesANodeAndNamesALostCluster(t *testing.T) {
	cluster, brokers := clusterWithTopic(t)
	if err := errors.Join(cluster.Settle(t.Context()), cluster.Stop(3)); err != nil {
		t.Fatal(err)
	}
	table, _, err := onceward(t, "", "topic", "describe", "t", brokers)
	if err != nil || !strings.Contains(table, "3:?") || !strings.Contains(table, "1:0") || !strings.Contains(table, "2:0") {
		t.Fatalf("%s%v", table, err)
	}
	cluster.Kill(1)
	cluster.Kill(2)
	_, _, err = onceward(t, "", "topic", "list", brokers)
	expectError(t, err, "Check --brokers")
}

func TestCompletionsComeFromTheCluster(t *testing.T) {
	_, brokers := clusterWithTopic(t)
	for _, group := range []string{"billing", "bill$HOME", "bill\x1b", "mailer"} {
		if _, _, err := onceward(t, "", "group", "reset", group, "--topic=t", "--to=earliest", "--yes", brokers); err != nil {
			t.Fatal(err)
		}
	}
	const noFiles = ":4\n"
	expectOutput(t, "t\n"+noFiles, "__complete", "produce", brokers, "")
	expectOutput(t, noFiles, "__complete", "produce", brokers, "t", "")
	expectOutput(t, "billing\n"+noFiles, "__complete", "group", "describe", brokers, "b")
	expectOutput(t, "mailer\n"+noFiles, "__complete", "consume", "t", brokers, "--group", "m")
	expectOutput(t, "t\n"+noFiles, "__complete", "group", "reset", "billing", brokers, "--topic", "")
}

func TestATerminalGetsMessagesAsText(t *testing.T) {
	var screen strings.Builder
	p := messagePrinter{out: bufio.NewWriter(&screen), terminal: true, separator: "\t"}
	err := p.print(kafka.Message{Key: []byte("\x1b]0;é\a"), Value: []byte("\u009b\u202e\xff\n\ufffd")})
	if want := `\x1b]0;é\a` + "\t" + `\u009b\u202e\xff\n` + "\ufffd\n"; errors.Join(err, p.out.Flush()) != nil || screen.String() != want {
		t.Errorf("got %q, %v; want %q", &screen, err, want)
	}
}

func TestOnlyLongWorkShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lasts, want := range map[time.Duration]string{time.Second: "", 25 * time.Second: "half\\x1b\nhalf\\x1b\n"} {
			var log strings.Builder
			stop := startProgress(&log, func() string { return "half\x1b" })
			time.Sleep(lasts)
			if stop(); log.String() != want {
				t.Errorf("after %v: %q", lasts, &log)
			}
		}
	})
}
