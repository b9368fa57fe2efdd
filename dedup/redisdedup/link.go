package redisdedup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/setting"
)

const (
	// syncTimeout bounds the wait for the disk, and that for the replicas.
	syncTimeout = 2500 * time.Millisecond
	// linkTimeout replaces the client's own, which may be shorter than those waits, or endless.
	linkTimeout = 2*syncTimeout + time.Second
	// patience is how long a call that holds no lock is tried again.
	patience = 5 * time.Second

	firstPause, longestPause = 2 * time.Millisecond, 250 * time.Millisecond
)

// link runs scripts on the master that has the store, and waits until their
// writes are as safe as that server can make them.
type link struct {
	client redis.UniversalClient
	config Config
	store  string
	birth  string
	// hadRetention is true if the store had one on record when it was opened.
	hadRetention bool
	// server describes the master that last answered.
	server atomic.Pointer[server]
	// replicas is how many it had online.
	replicas atomic.Int64
}

func openLink(ctx context.Context, client redis.UniversalClient, config Config, keys keyspace) (*link, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		// The store's slot can be moved to any of them.
		err := cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			_, err := inspect(ctx, master, config)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	l := &link{client: client, config: config, store: keys.store, birth: rand.Text()}
	master, err := l.master(ctx)
	if err == nil {
		err = l.adopt(ctx, master)
	}
	if err != nil {
		return nil, err
	}
	replies, err := l.identity(ctx, master)
	if err != nil {
		return nil, err
	}
	if replies[1] != format {
		return nil, fmt.Errorf("%s has format %v, and this version of the package knows only %s", l.store, replies[1], format)
	}
	l.birth, _ = replies[0].(string)
	l.hadRetention = replies[2] != nil && replies[2] != "0"
	return l, nil
}

// identity returns the store's birth, format and recorded retention, having created it if that is allowed.
func (l *link) identity(ctx context.Context, master *redis.Client) ([]any, error) {
	if !l.config.ExistingKeys {
		return l.write(ctx, &call{script: openScript, args: []any{format}})
	}
	replies, err := master.HMGet(ctx, l.store, "birth", "format", "retention").Result()
	if err == nil && replies[0] == nil {
		err = fmt.Errorf("%w: there is no key %s", ErrStoreLost, l.store)
	}
	return replies, err
}

// master bypasses a cluster client's routing, which would send WAIT, having no
// key, to any node.
func (l *link) master(ctx context.Context) (master *redis.Client, err error) {
	switch client := l.client.(type) {
	case *redis.Client:
		master = client
	case *redis.ClusterClient:
		if master, err = client.MasterForKey(ctx, l.store); err != nil {
			return nil, err
		}
	}
	return master.WithTimeout(linkTimeout), nil
}

// adopt checks a master before anything that it says is believed.
func (l *link) adopt(ctx context.Context, master *redis.Client) error {
	s, err := inspect(ctx, master, l.config)
	if err != nil {
		return err
	}
	former := l.server.Swap(s)
	l.replicas.Store(s.replicas)
	if former != nil && former.run != s.run {
		l.config.Logger.WarnContext(ctx, "the Redis master has restarted or changed")
	}
	if s.caution.Found != "" && (former == nil || former.caution != s.caution) {
		l.config.Logger.WarnContext(ctx, s.caution.Found, setting.FixKey, s.caution.Fix)
	}
	return nil
}

// write runs c until it is confirmed, or for as long as patience lasts.
func (l *link) write(ctx context.Context, c *call) ([]any, error) { return l.run(ctx, true, c) }

// read is write for a call that needs no confirmation.
func (l *link) read(ctx context.Context, c *call) ([]any, error) { return l.run(ctx, false, c) }

func (l *link) run(ctx context.Context, confirm bool, c *call) ([]any, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := persist(ctx, func() error {
		l.send(ctx, confirm, c)
		return c.err
	})
	return c.replies, err
}

// persist calls try until it succeeds, its error is lasting, or ctx ends.
func persist(ctx context.Context, try func() error) error {
	var (
		backoff *retry.Backoff
		last    error
	)
	for {
		err := try()
		if err == nil || isLasting(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if backoff == nil {
			backoff = retry.New(firstPause, longestPause)
		}
		if ended := backoff.Wait(ctx); errors.Is(last, ended) {
			return last
		} else if ended != nil {
			return fmt.Errorf("%w (%w)", last, ended)
		}
	}
}

// isLasting reports whether only a person can mend err.
func isLasting(err error) bool {
	return errors.Is(err, ErrStoreLost) || errors.Is(err, ErrUnsafeServer) || errors.Is(err, redis.ErrClosed) ||
		redis.IsPermissionError(err)
}

// send tries calls once, in one pipeline, and sets the outcome of each. One that
// has an error may still have run.
func (l *link) send(ctx context.Context, confirm bool, calls ...*call) {
	master, err := l.master(ctx)
	if err == nil {
		err = l.exchange(ctx, master, confirm, calls)
	}
	failed := false
	for _, c := range calls {
		if master == nil || c.err == nil || errors.Is(err, ErrUnsafeServer) {
			c.err = err
		}
		failed = failed || c.err != nil
	}
	if cluster, ok := l.client.(*redis.ClusterClient); ok && failed {
		cluster.ReloadState(ctx)
	}
}

// exchange returns why the calls that succeeded are not confirmed.
func (l *link) exchange(ctx context.Context, master *redis.Client, confirm bool, calls []*call) error {
	pipe := master.Pipeline()
	commands := make([]*redis.Cmd, len(calls))
	for i, c := range calls {
		words := append(make([]any, 0, 5+len(c.keys)+len(c.args)), "evalsha", c.script.hash, 1+len(c.keys), l.store)
		commands[i] = pipe.Do(ctx, append(append(append(words, c.keys...), l.birth), c.args...)...)
	}
	var r receipt
	if confirm {
		r = l.askReceipt(ctx, pipe)
	}
	_, _ = pipe.Exec(ctx) // Each command has its own error.

	for i, c := range calls {
		switch c.replies, c.err = commands[i].Slice(); {
		case redis.HasErrorPrefix(c.err, "STORELOST"):
			c.err = ErrStoreLost
		case redis.HasErrorPrefix(c.err, "NOSCRIPT"):
			if err := master.ScriptLoad(ctx, c.script.source).Err(); err != nil {
				c.err = err
			}
		}
	}
	if !confirm {
		return nil
	}
	return l.checkReceipt(ctx, master, r)
}
