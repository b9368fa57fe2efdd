package main

import (
	"context"
	"fmt"
	"os"
	"strings"
)

func brokerMemory(ctx context.Context, r *rig) (contest, error) {
	const lean = "-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xss512k"
	ours, err := r.onOurs(ctx, false, peakUnderLoad)
	return contest{
		work: "the sum of three nodes' peak resident memory while " + loadWork, size: r.sized(loadRecords), ours: ours,
		// Compiled code would only add to Kafka's memory, so it gets no warm-up of its own.
		peer: r.searchKafka(r.warmKafka(0, peakUnderLoad, "MALLOC_ARENA_MAX=1"),
			kafkaTuning{lean + " -Xms32m", "num.network.threads=1 num.io.threads=2 background.threads=2"}, kafkaTuning{JVM: lean}),
	}, err
}

// peakUnderLoad returns MiB. The page cache counts for neither side, unless a node maps it.
func peakUnderLoad(ctx context.Context, c *cluster, size int) ([]float64, error) {
	const resetPeak = "5"
	for _, n := range c.nodes {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", n.Pid()), []byte(resetPeak), 0); err != nil {
			return nil, err
		}
	}
	if _, err := load(ctx, c, size); err != nil {
		return nil, err
	}
	var total float64
	for _, n := range c.nodes {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Pid()))
		if err != nil {
			return nil, err
		}
		var kib float64
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(peak, &kib); err != nil {
			return nil, fmt.Errorf("the peak memory of process %d: %w", n.Pid(), err)
		}
		total += kib / 1024
	}
	return []float64{total}, nil
}
