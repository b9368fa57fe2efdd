package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/tlstest"
)

// startConsole runs a command until the test ends, and returns the console's URL.
func startConsole(t *testing.T, args ...string) string {
	t.Helper()
	printed, out := io.Pipe()
	root, ended := rootCommand(), make(chan error, 1)
	root.SetArgs(args)
	root.SetOut(out)
	go func() {
		ended <- root.ExecuteContext(t.Context())
		_ = out.Close()
	}()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), "console "); ok {
			return url
		}
	}
	t.Fatal("it printed no URL")
	return ""
}

func awaitAnswer(t *testing.T, url, want string) {
	t.Helper()
	var body []byte
	for deadline := time.Now().Add(time.Minute); !strings.Contains(string(body), want); <-time.After(10 * time.Millisecond) {
		resp, err := http.Get(url)
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("%s gives %s, %v; want %q", url, body, err, want)
		}
		body, _ = io.ReadAll(resp.Body)
		_ = resp.Body.Close()
	}
}

func TestConsoleOutlastsAnOutage(t *testing.T) {
	cluster := brokertest.New(t)
	url := startConsole(t, "console", "--brokers", cluster.Addrs()[0], "--listen", ":0", "--interval", "100ms")
	awaitAnswer(t, url+"healthz", "ok\n")
	for node := 1; node <= 3; node++ {
		cluster.Kill(node)
	}
	awaitAnswer(t, url+"healthz", "unreachable: ")
	if err := cluster.Restart(); err != nil {
		t.Fatal(err)
	}
	awaitAnswer(t, url+"metrics", `onceward_node_up{node="3"} 1`)
}

func TestConsoleSaysWhichFlagALoginNeeds(t *testing.T) {
	cluster := brokertest.New(t, func(c *broker.Config) { c.Security.Users = map[string]string{"billing": "sesame"} })
	args := []string{"console", "--brokers", cluster.Addrs()[0], "--listen", ":0"}
	awaitAnswer(t, startConsole(t, args...)+"healthz", "--sasl-user")
	t.Setenv(passwordVariable, "sesame")
	awaitAnswer(t, startConsole(t, append(args, "--sasl-user", "billing")...)+"metrics", "onceward_cluster_up 1")
}

func TestABrokersOwnConsoleNeedsNoCredentials(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	own := authority.Issue(t, time.Hour)
	url := startConsole(t, "broker", "--dir", t.TempDir(), "--nodes", "1", "--listen", "127.0.0.1:0", "--no-sync", "--console", ":0",
		"--advertise", "127.0.0.1:"+portOfNoBroker(t),
		"--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--tls-client-ca", authority.CertFile, "--users-file", secretsFile(t, "billing=sesame"))
	awaitAnswer(t, url+"metrics", "onceward_cluster_read_complete 1")
}

// portOfNoBroker returns a port that is taken, by a listener that never answers.
func portOfNoBroker(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func TestConsoleRefusalsNameTheFlag(t *testing.T) {
	taken := "127.0.0.1:" + portOfNoBroker(t)
	standalone, embedded := []string{"console", "--brokers", taken}, []string{"broker", "--dir", t.TempDir(), "--listen", "127.0.0.1:0"}
	for want, args := range map[string][]string{
		`--listen: "8080" is not host:port, as in`: slices.Concat(standalone, []string{"--listen", "8080"}),
		"choose another address":                   slices.Concat(standalone, []string{"--listen", taken}),
		"--interval is 0s":                         slices.Concat(standalone, []string{"--interval", "0"}),
		"--console: listen tcp":                    slices.Concat(embedded, []string{"--console", taken}),
		"--console is empty":                       slices.Concat(embedded, []string{"--console="}),
	} {
		root := rootCommand()
		root.SetArgs(args)
		ctx, stop := context.WithCancel(t.Context())
		stop() // or what is not refused would run on
		if err := root.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", args, err, want)
		}
	}
}
