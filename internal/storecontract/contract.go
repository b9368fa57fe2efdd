// Package storecontract is the test suite that every dedup store must pass,
// whatever it keeps its ids in. It is a package, not a test file, so that the
// integration module can run it on real servers.
package storecontract

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// Record adds an effect to the backend's list, if the attempt that got it succeeds.
type Record func(effect string) error

// Store is a store whose handlers have one kind of effect.
type Store interface {
	dedup.Ledger
	Do(ctx context.Context, request dedup.Request, fn func(Record) ([]byte, error)) (dedup.Result, error)
	Handler(fn func(Record, *consumer.Message) error) consumer.Handler
	Conflicts(ctx context.Context) iter.Seq2[dedup.Conflict, error]
	Dismiss(ctx context.Context, conflict dedup.Conflict) error
	Prune(ctx context.Context) (deleted int, err error)
	RecordedRetention(ctx context.Context) (time.Duration, error)
	Stats() dedup.Stats
}

// Config is what the Configs of all stores have in common.
type Config struct {
	Name        string
	Fingerprint func(dedup.Request) dedup.Fingerprint
	Retention   time.Duration
}

// Backend is a place for stores, which is empty when a test gets it.
type Backend interface {
	// Open returns a new value for the store, as another process would.
	Open(ctx context.Context, config Config) (Store, error)
	// Effects returns what all its stores have recorded, in order and with any repeats.
	Effects(ctx context.Context) ([]string, error)
}

type test struct {
	name string
	run  func(*fixture)
}

// Run runs the suite, each test on a backend of its own.
func Run(t *testing.T, newBackend func(*testing.T) Backend) {
	for _, tests := range [][]test{onceTests(), identityTests(), conflictTests(), lookupTests(), retentionTests()} {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) { test.run(newFixture(t, newBackend(t))) })
		}
	}
}
