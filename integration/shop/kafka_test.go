package shop_test

import (
	"bufio"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/internal/shoptest"
)

func TestRealOrdersOnKafkaWhileANodeIsKilled(t *testing.T) {
	cluster, config := kafkatest.Private(t), mysqltest.Config(t)
	db := mysqltest.Open(t, config)
	cmd := exec.CommandContext(t.Context(), program, "--dir", t.TempDir(), "--input", realOrders(t),
		"--brokers", strings.Join(cluster.Addrs(), ","), "--mysql", config.FormatDSN())
	var report strings.Builder
	cmd.Stdout = &report
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stderr)
	// next returns the submatches of the next line that matches, or nil when the shop has ended.
	next := func(pattern string) []string {
		for wanted := regexp.MustCompile(pattern); lines.Scan(); {
			t.Log(lines.Text())
			if match := wanted.FindStringSubmatch(lines.Text()); match != nil {
				return match
			}
		}
		return nil
	}

	started := next(`^Sending .* to topic (\S+),`)
	if started == nil {
		t.Fatalf("the shop did not start: %v", cmd.Wait())
	}
	topic := started[1]
	leaders := func() (nodes []int) {
		for partition := range 8 {
			nodes = append(nodes, cluster.Leader(t, topic, partition))
		}
		return nodes
	}
	// The shop's group has its topic's name.
	victim, before := cluster.Coordinator(t, topic), leaders()
	next("messages handled;")
	cluster.Kill(t, victim)
	applied := shoptest.Number(t, db, "SELECT COUNT(*) FROM orders")
	t.Logf("killed node %d after %d orders", victim, applied)
	next(`\z.`) // which matches nothing, and so logs the rest
	if err := cmd.Wait(); err != nil || !strings.HasSuffix(report.String(), shoptest.Verdict) {
		t.Fatalf("the shop ended with %v:\n%s", err, &report)
	}
	t.Log(&report)

	if after := leaders(); applied == 0 || applied >= 4894 || !slices.Contains(before, victim) || slices.Contains(after, victim) {
		t.Errorf("node %d died after %d orders, and the leaders went from %v to %v: no failover in mid-run", victim, applied, before, after)
	}
	expectRealFigures(t, db)
	expectConfirmations(t, db)
}
