package main

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/broker"
)

func configFrom(t *testing.T, line string) broker.Config {
	t.Helper()
	var flags brokerFlags
	cmd := &cobra.Command{}
	flags.define(cmd)
	if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
		t.Fatal(err)
	}
	config, err := flags.resolve(cmd.Flags().Changed)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestFlagsPlaceTheNodes(t *testing.T) {
	t.Setenv(secretVariable, "sixteen bytes or more")
	for line, want := range map[string][3]string{
		"":                                      {"", "127.0.0.1:9092 127.0.0.1:9093 127.0.0.1:9094", ""},
		"--nodes 1 --listen [::1]:7":            {"", "[::1]:7", ""},
		"--nodes 2 --listen :0 --advertise a:8": {"", ":0 :0", "a:8 a:9"},
		"--node-id 2 --peers 2=b:2,1=[::1]:1":   {"[::1]:1 b:2", "", ""},
		"--node-id 1 --peers 1=a:1,2=b:2 --listen 127.0.0.2:5 --advertise c:6": {"a:1 b:2", "127.0.0.2:5", "c:6"},
	} {
		c := configFrom(t, line)
		if got := [3]string{strings.Join(c.Peers, " "), strings.Join(c.Listen, " "), strings.Join(c.Advertise, " ")}; got != want {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
	if c := configFrom(t, "--no-sync --replica.lag.time.max.ms 1500"); !c.NoSync || c.ReplicaLagTime != 1500*time.Millisecond {
		t.Errorf("%+v", c)
	}
}

func TestRefusalsNameTheFlag(t *testing.T) {
	t.Setenv(secretVariable, "sixteen bytes or more")
	for line, want := range map[string]string{
		"--dir=":                                  "--dir is empty",
		"--nodes 0":                               "--nodes is 0",
		"--nodes 10":                              "--nodes is 10",
		"--listen 9092":                           "--listen: ",
		"--listen 127.0.0.1:65534":                "3 nodes need 3 ports",
		"--advertise 0.0.0.0:1":                   "--advertise is",
		"--session-timeout 1ms":                   "--session-timeout is 1ms",
		"--replica.lag.time.max.ms 0":             "cannot be 0",
		"--max-connections -1":                    "--max-connections is -1",
		"--node-id 1":                             "peers",
		"--node-id 3 --peers 1=a:1,2=b:1":         "--node-id is 3",
		"--node-id 1 --peers 1=a:1,3=b:1":         "the ids 1 to 2",
		"--node-id 1 --peers 1=a:1,1=b:1":         "each once",
		"--node-id 1 --peers 1=::1:9092":          "ID=HOST:PORT",
		"--node-id 1 --peers 1=[::1]:1,2=[::1]:1": "twice",
		"--node-id 1 --peers 1=a:1 --nodes 3":     "leave --nodes out",
		"--users-file=":                           "--users-file is empty",
		"--tls-client-ca=":                        "--tls-client-ca is empty",
		"--tls-cert= --tls-key=":                  "--tls-cert is empty",
		"--cluster-secret-file missing":           "--cluster-secret-file: ",
		"--reauth-after 1m":                       "need --users-file",
		"--nods 3":                                "see onceward broker --help",
	} {
		root := rootCommand()
		root.SetArgs(slices.Concat([]string{"broker", "--dir", t.TempDir(), "--listen", "127.0.0.1:0"}, strings.Fields(line)))
		ctx, stop := context.WithCancel(t.Context())
		stop() // or a broker that is not refused would run on
		if err := root.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", line, err, want)
		}
	}
}

func TestBrokerPrintsItsAddressesAndStopsOnRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	printed, out := io.Pipe()
	root, ended := rootCommand(), make(chan error, 1)
	root.SetArgs([]string{"broker", "--dir", t.TempDir(), "--nodes", "2", "--listen", "localhost:0", "--no-sync"})
	root.SetOut(out)
	go func() {
		ended <- root.ExecuteContext(ctx)
		_ = out.Close()
	}()
	line, _ := bufio.NewReader(printed).ReadString('\n')
	if cancel(); !strings.HasPrefix(line, "ready 127.0.0.1:") || strings.Count(line, ",127.0.0.1:") != 1 {
		t.Errorf("it printed %q", line)
	}
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
