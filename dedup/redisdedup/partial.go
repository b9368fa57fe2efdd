package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/redis/go-redis/v9"
)

// Partial is a message that was left with ErrPartlyApplied. Redis does not have its content.
type Partial struct {
	// Scope and ID name it to Discard. A message's scope is its first topic.
	Scope, ID string
	// Partition and Offset are -1 if it was a Request.
	Partition int
	Offset    int64
	// Reason names the queued command that failed. Those before it have taken effect.
	Reason string
	// Since is when its attempt began.
	Since time.Time
}

// PartlyApplied lists, in no order, the messages that wait for a person to finish and
// discard them. It scans the database in small steps. An error is the last thing that it yields.
func (g *Guard) PartlyApplied(ctx context.Context) iter.Seq2[Partial, error] {
	return func(yield func(Partial, error) bool) {
		listed := map[string]bool{} // a scan may return a key twice
		for records, err := range g.scanRecords(ctx) {
			var found []Partial
			if err == nil {
				found, err = g.partialsAmong(ctx, records, listed)
			}
			if err != nil {
				yield(Partial{}, fmt.Errorf("redisdedup: list the partly applied messages of store %q: %w", g.config.Name, outage(err)))
				return
			}
			for _, p := range found {
				if !yield(p, nil) {
					return
				}
			}
		}
	}
}

// partialsAmong adds the keys of those that it returns to listed.
func (g *Guard) partialsAmong(ctx context.Context, records []string, listed map[string]bool) (found []Partial, err error) {
	master, err := g.link.master(ctx)
	if err != nil {
		return nil, err
	}
	// A marker may hold a large value, so only its state is read.
	pipe, states := master.Pipeline(), make([]*redis.StringCmd, len(records))
	for i, key := range records {
		states[i] = pipe.GetRange(ctx, key, 0, 0)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	for i, key := range records {
		scope, id, ours := g.keys.parse(key)
		if !ours || states[i].Val() != string(statePartial) || listed[key] {
			continue
		}
		stored, err := master.Get(ctx, key).Result()
		r, corrupt := decodeRecord(stored)
		switch {
		case errors.Is(err, redis.Nil):
		case err != nil:
			return nil, err
		case corrupt != nil:
			return nil, fmt.Errorf("key %q: %w", key, corrupt)
		case r.state == statePartial:
			listed[key] = true
			found = append(found, Partial{scope, id, r.partition, r.offset, string(r.tail), time.UnixMicro(r.token)})
		}
	}
	return found, nil
}
