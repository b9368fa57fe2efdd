// Package repartition copies a topic into one with another number of partitions.
// Kafka cannot shrink a topic, and growing one in place breaks the order of its keys.
//
// A copy runs in transactions that also commit how far it has read. Whatever
// stops it, the same call goes on from there, and readers of committed messages
// find each message once. Keys, values, headers and times are kept, and a dedup
// store takes a copy for the message that it was made from.
package repartition

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrMismatch means that the destination, or the copy that was begun into
	// it, does not fit the Config. Nothing more was copied.
	ErrMismatch = errors.New("the destination does not fit this copy")
	// ErrForeign means that others have written to the destination since an earlier
	// run of the copy. Nothing more was copied; see Config.AllowForeign.
	ErrForeign = errors.New("the destination has got messages from elsewhere since the copy's last run")
	// ErrTakenOver means that the same copy was started again elsewhere, and goes on there.
	ErrTakenOver = errors.New("another run has taken the copy over")
)

// Progress is how far a copy has come, in transactions that are known to have committed.
type Progress struct {
	// SourcePartitions is how many partitions the source has.
	SourcePartitions int
	// Messages have been copied, Earlier of them before this call.
	Messages, Earlier int64
	// Read is how many of the source's offsets this call has passed, and Left
	// how many it knows to be ahead. Aborted messages, transaction markers and
	// what compaction has removed have offsets too.
	Read, Left int64
}

// Shuffle copies a topic into any number of partitions. A message with a key goes
// where a producer would put it, in order with the others of that key and source
// partition. Those without go round the partitions, from a start that depends
// on their source partition.
//
// It returns nil once all that the source held at the call can be read in the
// destination, or with Config.Follow when ctx ends. After the start it waits out
// any outage. The Progress is good with an error too.
func Shuffle(ctx context.Context, config Config) (Progress, error) {
	return run(ctx, config, shuffle)
}

// Coalesce is Shuffle into fewer partitions, with no shuffle: source partition p
// goes whole and in order into partition p % Config.Partitions.
//
// If that number divides the source's, producers that hash keys go on finding
// each key's partition. Otherwise they put most keys in another partition than
// the copy did, and those are not ordered after the copied messages.
func Coalesce(ctx context.Context, config Config) (Progress, error) {
	return run(ctx, config, coalesce)
}

func run(ctx context.Context, config Config, how method) (Progress, error) {
	c, err := newCopier(config, how)
	if err != nil {
		return Progress{}, err
	}
	defer c.close()
	if err := c.run(ctx); err != nil && (!config.Follow || ctx.Err() == nil) {
		if !errors.Is(err, ctx.Err()) {
			err = errors.Join(err, ctx.Err())
		}
		return c.progress, fmt.Errorf("copy topic %q to %q: %w", config.Source, config.Destination, err)
	}
	return c.progress, nil
}
