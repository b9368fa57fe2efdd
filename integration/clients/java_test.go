package clients_test

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/integration/kafkatest"
)

//go:embed Pipeline.java
var pipelineSource []byte

func TestJavaPipelineIsExactlyOnceThroughFailovers(t *testing.T) {
	r := newRig(t)
	r.must(r.CreateTopic(r.ctx, "bills", 4))
	sent := orders("order")
	cmd := kafkatest.Java(t, pipelineSource, append([]string{strings.Join(r.Addrs(), ",")}, sent...)...)
	in, err := cmd.StdinPipe()
	r.must(err)
	out, err := cmd.StdoutPipe()
	r.must(err)
	r.must(cmd.Start())
	context.AfterFunc(r.ctx, func() { _ = cmd.Process.Kill() })

	var read, faults []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		verb, rest, _ := strings.Cut(lines.Text(), " ")
		if verb == "read" {
			read = append(read, rest)
			continue
		}
		faults = append(faults, rest)
		r.cause(rest)
		_, err := fmt.Fprintln(in)
		r.must(err)
	}
	r.must(cmd.Wait())
	r.heal() // A killed node keeps its port and hangs up, which franz-go takes for a lasting error.

	if stats := r.Stats(); len(faults) != 5 || stats.DroppedAcks != 1 || stats.DuplicateBatches == 0 {
		t.Errorf("faults %q, %+v", faults, stats)
	}
	if diff := cmp.Diff(byKey(sent), byKey(read)); diff != "" {
		t.Errorf("the committed bills (-want +got):\n%s", diff)
	}
	r.read("bills", 2*len(sent)) // So the aborted copies are in the log, and were skipped.
	if sum := r.committedSum("billing"); sum != int64(len(sent)) {
		t.Errorf("the group's offsets add up to %d", sum)
	}
}

// cause leaves a node down until the next fault.
func (r rig) cause(fault string) {
	r.Helper()
	r.heal()
	var node int
	var err error
	switch fault {
	case "acknowledgement":
		r.DropAcks(1)
		return
	case "transaction-coordinator":
		node, err = r.TransactionCoordinator(r.ctx, "biller")
	case "group-coordinator":
		node, err = r.Coordinator(r.ctx, "billing")
	default:
		node, err = r.Leader(r.ctx, fault, 0)
	}
	r.must(err)
	r.Kill(node)
}

// byKey keeps the order within each key.
func byKey(lines []string) map[string][]string {
	values := map[string][]string{}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		values[key] = append(values[key], value)
	}
	return values
}

func (r rig) committedSum(group string) (sum int64) {
	r.Helper()
	resp, err := (&kmsg.OffsetFetchRequest{Group: group, RequireStable: true}).RequestWith(r.ctx, r.franz())
	r.must(err)
	r.must(kerr.ErrorForCode(resp.ErrorCode))
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			r.must(kerr.ErrorForCode(p.ErrorCode))
			sum += p.Offset
		}
	}
	return sum
}
