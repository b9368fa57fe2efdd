package main

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/onceward/onceward/consumer"
)

// commitEvery is half the default window, and about what franz-go gets of one partition in a poll.
const commitEvery = 4096

func consume(ctx context.Context, r *rig) (contest, error) {
	c, err := r.startOurs(ctx, false)
	filled := map[int]topic{}
	side := func(j job) trial {
		return func(ctx context.Context, r run) (figures []float64, err error) {
			t, ok := filled[r.size]
			if !ok {
				if t, err = c.newTopic(ctx); err == nil {
					err = t.fill(ctx, r.size)
				}
				if err != nil {
					return nil, err
				}
				filled[r.size] = t
			}
			j.Group = rand.Text()
			if figures, err = j.perCPUSecond(ctx, t, r); err != nil {
				return nil, err
			}
			return figures, t.checkCommitted(ctx, j.Group)
		}
	}
	return contest{
		work: "keyed 256-byte records from 6 partitions, read in a group and committed",
		size: r.sized(1_500_000),
		ours: side(job{Task: ourRead}),
		peer: search(readerTuning{PartitionBytes: 1 << 20, Pooled: true},
			func(t readerTuning) trial { return side(job{Task: franzRead, Reader: t}) },
			vary(func(t *readerTuning) *bool { return &t.Pooled }, false),
			vary(func(t *readerTuning) *int32 { return &t.PartitionBytes }, 256<<10, 4<<20, 16<<20)),
	}, err
}

func readByFetch(ctx context.Context, j job) (err error) {
	c, err := consumer.New(consumer.Config{Brokers: j.Brokers, GroupID: j.Group, Topics: []string{j.Topic}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	var a audit
	seen := make([]*consumer.Message, 0, commitEvery)
	for left := j.Size + primers; left > 0; left-- {
		m, err := c.Fetch(ctx)
		if err != nil {
			return err
		}
		if err := a.see(m.Value); err != nil {
			return err
		}
		if seen = append(seen, m); len(seen) == commitEvery || left == 1 {
			if err := c.Commit(ctx, seen...); err != nil {
				return err
			}
			seen = seen[:0]
		}
	}
	return a.complete(j.Size)
}
