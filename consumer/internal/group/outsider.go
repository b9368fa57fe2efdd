package group

import (
	"context"
	"log/slog"
	"time"

	"github.com/onceward/onceward/internal/cluster"
)

// Offsets reads those of a group without joining it. If stable, it waits until
// no transaction has any of them pending. It waits out an outage until ctx ends.
func Offsets(ctx context.Context, brokers *cluster.Client, logger *slog.Logger, groupID string, partitions []Partition, stable bool) (Checkpoints, error) {
	m := New(Config{GroupID: groupID, Cluster: brokers, Logger: logger, SessionTimeout: time.Minute}, outsider{})
	defer m.offsets.hangUp()
	return m.fetchOffsets(ctx, &m.offsets, partitions, stable)
}

// outsider is the Owner of a Member that never runs, and so hears only of failures.
type outsider struct{ Owner }

func (outsider) Failed()           {}
func (outsider) Unreachable(error) {}
