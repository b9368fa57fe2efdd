package redisdedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// receipt is the commands that follow a write on its connection, to learn how
// safe it is. disk and replicas are nil where there is nothing to wait for.
type receipt struct {
	server         *server
	disk, replicas *redis.Cmd
	replication    *redis.StringCmd
}

// waits reports whether a receipt would now wait for anything.
func (l *link) waits() bool {
	return !l.config.NoSync && (l.server.Load().syncsLater || l.replicas.Load() > 0)
}

func (l *link) askReceipt(ctx context.Context, pipe redis.Pipeliner) receipt {
	r := receipt{server: l.server.Load()}
	if r.server.reportsSync && !l.config.NoSync {
		r.disk = pipe.Do(ctx, "waitaof", 1, 0, syncTimeout.Milliseconds())
	}
	if n := l.replicas.Load(); n > 0 && !l.config.NoSync {
		r.replicas = pipe.Do(ctx, "wait", n, syncTimeout.Milliseconds())
	}
	r.replication = pipe.Info(ctx, "replication")
	return r
}

// checkReceipt returns nil if the writes before r were made on a master that has
// been inspected, are on its disk if it can tell, and have reached every replica
// that it has online. Sentinel and Cluster may promote any of those.
func (l *link) checkReceipt(ctx context.Context, master *redis.Client, r receipt) error {
	text, err := r.replication.Result()
	if err != nil {
		// The next master may have no replica, and a wait for one would only time out.
		l.replicas.Store(0)
		return err
	}
	now := info(text)
	online := now.replicasOnline()
	l.replicas.Store(online)
	if now.history() != r.server.history {
		if err := l.adopt(ctx, master); err != nil {
			return err
		}
		return errors.New("the master changed during the request")
	}
	if l.config.NoSync {
		return nil
	}
	return r.shortfall(online)
}

// shortfall says what the write has yet to reach, or returns nil.
func (r receipt) shortfall(online int64) (err error) {
	if r.disk != nil {
		if synced, err := r.disk.Int64Slice(); err != nil {
			return fmt.Errorf("WAITAOF: %w", err)
		} else if len(synced) == 0 || synced[0] < 1 {
			return fmt.Errorf("the append-only file was not synced in %v: is the disk slow, or appendfsync no", syncTimeout)
		}
	}
	var reached int64
	if r.replicas != nil {
		if reached, err = r.replicas.Int64(); err != nil {
			return fmt.Errorf("WAIT, which Config.NoSync does without: %w", err)
		}
	}
	if reached < online {
		return fmt.Errorf("the write has reached only %d of %d replicas", reached, online)
	}
	return nil
}
