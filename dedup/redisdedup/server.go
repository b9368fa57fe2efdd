package redisdedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/setting"
)

const (
	// oldestRedis is the first version whose scripts can declare flags.
	oldestRedis = 7
	// everysecLease is the shortest lease of which half outlasts a wait for the disk.
	everysecLease = 2 * syncTimeout
)

// info is a reply to INFO.
type info string

// field returns "" if the server does not report name.
func (i info) field(name string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// history changes when a master restarts, or another is promoted.
func (i info) history() string { return i.field("master_replid") }

func (i info) replicasOnline() int64 { return int64(strings.Count(string(i), ",state=online")) }

// server is what a link must know of a master.
type server struct {
	run, history string
	replicas     int64
	clustered    bool
	// reportsSync means that it has an append-only file, and answers WAITAOF.
	reportsSync bool
	// syncsLater means that WAITAOF may take a while.
	syncsLater bool
	// caution, if not empty, is something that its operator should know.
	caution setting.Problem
}

// report is what a server says about itself. Managed servers often forbid CONFIG,
// so all that can be is taken from INFO.
type report struct {
	info info
	// These are appendfsync and no-appendfsync-on-rewrite, or "" if CONFIG is forbidden.
	fsync, noFsyncOnRewrite string
	hasWaitAOF              bool
}

// inspect returns an error that wraps ErrUnsafeServer if master could lose markers.
func inspect(ctx context.Context, master *redis.Client, config Config) (*server, error) {
	pipe := master.Pipeline()
	everything := pipe.Info(ctx)
	fsync, rewrite := pipe.ConfigGet(ctx, "appendfsync"), pipe.ConfigGet(ctx, "no-appendfsync-on-rewrite")
	waitAOF := pipe.Do(ctx, "waitaof", 0, 0, 1)
	_, _ = pipe.Exec(ctx) // Each command has its own error.

	if err := everything.Err(); redis.IsPermissionError(err) {
		return nil, fmt.Errorf("add +info to the user's ACL: %w", err)
	} else if err != nil {
		return nil, err
	}
	// A refusal is an answer, but a broken link must not pass for one.
	for _, err := range []error{fsync.Err(), rewrite.Err(), waitAOF.Err()} {
		if _, refusal := errors.AsType[redis.Error](err); err != nil && (!refusal || redis.IsLoadingError(err)) {
			return nil, err
		}
	}
	r := report{
		info:             info(everything.Val()),
		fsync:            fsync.Val()["appendfsync"],
		noFsyncOnRewrite: rewrite.Val()["no-appendfsync-on-rewrite"],
		hasWaitAOF:       waitAOF.Err() == nil,
	}
	s, err := r.judge(config)
	if err != nil {
		return nil, setting.ServerError{Addr: master.Options().Addr, Err: err}
	}
	return s, nil
}

func (r report) judge(config Config) (*server, error) {
	if r.info.field("role") == "slave" {
		return nil, errors.New("it is a replica, and the client must reach the master")
	}
	if problems := r.problems(config); len(problems) > 0 {
		return nil, fmt.Errorf("%w: %w", ErrUnsafeServer, problems)
	}
	s := &server{
		run:         r.info.field("run_id"),
		history:     r.info.history(),
		replicas:    r.info.replicasOnline(),
		clustered:   r.info.field("cluster_enabled") == "1",
		reportsSync: r.hasWaitAOF && r.appends(),
	}
	s.syncsLater = s.reportsSync && r.fsync != "always"
	if r.appends() && !config.NoSync {
		s.caution = r.caution()
	}
	return s, nil
}

func (r report) appends() bool { return r.info.field("aof_enabled") == "1" }

func (r report) problems(config Config) (problems setting.Problems) {
	add := func(found, fix string) { problems = append(problems, setting.Problem{Found: found, Fix: fix}) }
	version := r.info.field("redis_version")
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n < oldestRedis {
		add("redis_version is "+version, fmt.Sprintf("upgrade to %d.0 or later", oldestRedis))
	}
	// The volatile policies spare markers, which have no expiry, but not locks.
	switch policy := r.info.field("maxmemory_policy"); {
	case policy == "" && !config.AssumeDurable:
		add("maxmemory-policy is not reported", "make sure that it is noeviction, and set Config.AssumeDurable")
	case policy != "" && policy != "noeviction":
		add("maxmemory-policy is "+policy, "set it to noeviction")
	}
	if !r.appends() && !config.AssumeDurable {
		add("appendonly is no", "set it to yes, or set Config.AssumeDurable if the service keeps writes by other means")
	}
	switch {
	case !r.appends() || config.NoSync:
	case r.fsync == "no":
		add("appendfsync is no", "set it to always, or set Config.NoSync")
	case r.fsync == "everysec" && r.hasWaitAOF && config.LeaseTime < everysecLease:
		add("appendfsync is everysec, so a lock may run out unsynced",
			fmt.Sprintf("set it to always, or Config.LeaseTime to %v or more", everysecLease))
	}
	return problems
}

func (r report) caution() setting.Problem {
	found := "appendfsync is " + cmp.Or(r.fsync, "not reported")
	switch {
	case r.noFsyncOnRewrite == "yes":
		return setting.Problem{Found: "Redis syncs no marker while it rewrites its append-only file", Fix: "set no-appendfsync-on-rewrite to no"}
	case r.fsync == "always":
		return setting.Problem{}
	case r.hasWaitAOF:
		found += ", and unless it is always, each run of messages, and each call of Do, waits about 2 s for Redis to sync"
	default:
		found += ", and Redis cannot say when it has synced; unless it is always, a power cut can lose the markers of the last 2 s"
	}
	return setting.Problem{Found: found, Fix: "set it to always"}
}
