// Package server answers Kafka's requests for one node, with a file for each.
package server

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/txn"
)

// Server serves one listener, with the other parts of its node.
type Server struct {
	Self         int32
	Incarnation  string
	Quorum       *quorum.Quorum
	Replicas     *replica.Set
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Peers        *peer.Pool
	Door         *gate.Door
	Logger       *slog.Logger
	// GiveBack ends the node's terms in favour of preferred replicas, where that loses no write.
	GiveBack func(context.Context, []controller.Term) error
	// Tap may be nil.
	Tap Tap

	serving atomic.Pointer[lobby]
}

// Tap lets a test watch and disturb produce requests.
type Tap interface {
	// Duplicate is told of each batch that was recognised and not stored again.
	Duplicate(records int)
	// DropAck is asked before each reply that acknowledges a batch. If it
	// returns true, the connection is closed instead.
	DropAck() bool
}

// informed reports whether the node's view is fit to pass on to clients.
func (s *Server) informed(v *quorum.View) bool {
	return !v.Adrift && v.Brokers[s.Self].Incarnation == s.Incarnation && v.MissingInternalTopic() == ""
}

// code returns the error code for the wire.
func code(err error) int16 {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[kafka.Error](err); ok {
		return int16(code)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return int16(kafka.RequestTimedOut)
	}
	return int16(kafka.Unknown)
}

func message(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}

func text(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
