package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/integration/internal/service"
)

// kafkaTuning holds flags for the JVM and settings for the broker, with spaces between.
type kafkaTuning struct{ JVM, Settings string }

// kafkaSettings puts back the defaults of the timers that the tests shorten, at a cost
// in CPU, and lifts the limits that hold Kafka back on a fast network. Deleted
// topics go soon, but not after 0 ms, which is also the period of the task that deletes.
const kafkaSettings = `broker.heartbeat.interval.ms=2000 log.retention.check.interval.ms=300000 log.cleaner.backoff.ms=15000
	transaction.abort.timed.out.transaction.cleanup.interval.ms=10000 log.segment.delete.delay.ms=100 log.initial.task.delay.ms=1000
	socket.send.buffer.bytes=-1 socket.receive.buffer.bytes=-1 replica.socket.receive.buffer.bytes=-1`

// layKafka prepares Kafka's nodes, each a broker and a controller, as ours are.
func (r *rig) layKafka(t kafkaTuning, env ...string) (*cluster, error) {
	c, err := r.newCluster()
	if err != nil {
		return nil, err
	}
	ports, err := findPorts()
	if err != nil {
		return nil, err
	}
	controllers := fmt.Sprintf("%d,%d,%d", ports[0], ports[1], ports[2])
	for i, port := range c.ports {
		id := strconv.Itoa(i + 1)
		dir := filepath.Join(c.dir, id)
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, &server{Program: service.Program{
			Kind: "kafka", Dir: dir, Port: port,
			Options: slices.Concat([]string{id, controllers}, strings.Fields(kafkaSettings), strings.Fields(t.Settings)),
			Env:     append([]string{"ONCEWARD_KAFKA_JAVA_OPTIONS=" + t.JVM}, env...),
		}})
	}
	return c, nil
}

// warmKafka is a peer that keeps one cluster running, and replaces it when other
// tuning is asked for. A new one is loaded for warmUp first, so that its code is compiled.
func (r *rig) warmKafka(warmUp time.Duration, measure clusterTrial, env ...string) func(kafkaTuning) trial {
	var (
		c     *cluster
		tuned kafkaTuning
	)
	replace := func(ctx context.Context, t kafkaTuning, size int) (err error) {
		if c != nil {
			if err := c.stop(); err != nil {
				return err
			}
		}
		if c, err = r.layKafka(t, env...); err != nil {
			return err
		}
		if tuned, err = t, c.start(ctx); err != nil {
			return err
		}
		return warm(ctx, c, size, warmUp/time.Duration(r.shrink))
	}
	return func(t kafkaTuning) trial {
		return func(ctx context.Context, run run) ([]float64, error) {
			if c == nil || t != tuned {
				if err := replace(ctx, t, run.size); err != nil {
					return nil, err
				}
			}
			return measure(ctx, c, run.size)
		}
	}
}

// warm mixes in small batches: large ones make too few requests for the JVM to compile their path.
func warm(ctx context.Context, c *cluster, size int, lasting time.Duration) error {
	// The first load also waits for the cluster to form, and so does not count.
	_, err := load(ctx, c, size)
	for began := time.Now(); err == nil && time.Since(began) < lasting; {
		if _, err = loadBy(ctx, c, max(size/4, 1), writerTuning{Buffered: primers}); err == nil {
			_, err = load(ctx, c, 3*size)
		}
	}
	return err
}

// searchKafka tries the other tuning only in a full run, as each takes a new cluster.
func (r *rig) searchKafka(peer func(kafkaTuning) trial, guess, other kafkaTuning) tuner {
	if r.shrink > 1 {
		return search(guess, peer)
	}
	// The likelier winner comes last, so that its cluster can be kept.
	return search(other, peer, func(kafkaTuning) []kafkaTuning { return []kafkaTuning{guess} })
}
