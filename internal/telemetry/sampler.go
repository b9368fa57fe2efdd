package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// After a reading there is none for shortestRest, or for restFactor times as
	// long as it took, so that counting a huge backlog cannot keep a server busy.
	shortestRest = 10 * time.Second
	restFactor   = 20
	readTimeout  = 15 * time.Second
	// collectPatience is how long a collection waits for a reading. Then it takes the one before.
	collectPatience = time.Second
)

// sampler stands between collections and a figure that a server must be asked
// for. It asks only when somebody collects.
type sampler[T any] struct {
	life   context.Context
	logger *slog.Logger
	read   func(context.Context) (T, error)

	mu      sync.Mutex
	last    reading[T]
	due     time.Time
	pending chan struct{} // closed when the reading under way has ended, or nil
}

// reading has the zero time if it failed, or if there has been none.
type reading[T any] struct {
	value T
	at    time.Time
}

func newSampler[T any](life context.Context, logger *slog.Logger, read func(context.Context) (T, error)) *sampler[T] {
	return &sampler[T]{life: life, logger: logger, read: read}
}

// get returns the latest reading, and false if that failed: an old figure would hide an outage.
func (s *sampler[T]) get(ctx context.Context) (reading[T], bool) {
	if pending := s.startIfDue(); pending != nil {
		select {
		case <-pending:
		case <-ctx.Done():
		case <-time.After(collectPatience):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, !s.last.at.IsZero()
}

func (s *sampler[T]) startIfDue() (pending <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil && s.life.Err() == nil && !time.Now().Before(s.due) {
		s.pending = make(chan struct{})
		go s.refresh()
	}
	return s.pending
}

func (s *sampler[T]) refresh() {
	ctx, cancel := context.WithTimeout(s.life, readTimeout)
	defer cancel()
	start := time.Now()
	value, err := s.read(ctx)
	if err != nil && s.life.Err() == nil {
		s.logger.Warn("some metrics are missing, as their figures cannot be read", "error", err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last = (reading[T]{}); err == nil {
		s.last = reading[T]{value, start}
	}
	s.due = time.Now().Add(max(shortestRest, restFactor*time.Since(start)))
	close(s.pending)
	s.pending = nil
}

// wait returns once no reading is under way. None begins after life has ended.
func (s *sampler[T]) wait() {
	s.mu.Lock()
	pending := s.pending
	s.mu.Unlock()
	if pending != nil {
		<-pending
	}
}
