// Package server answers Kafka's requests for one node, and those of its peers.
//
// A connection is accepted in listen.go, admitted in conn.go and sasl.go, and then
// has two goroutines. The reader (conn_read.go) decodes each request (request.go)
// and calls the handler that apis.go lists for it. A handler does at once only what
// must keep its order, such as an append, and returns a reply. The writer
// (conn_write.go) runs the replies in request order, and that is where they wait.
// memory.go bounds what clients hold meanwhile.
//
// The other files are named for the requests that they serve, and find topics and
// partitions by a lookup (lookup.go). Nodes' own requests are in peers.go,
// fetch_follower.go and markers.go.
package server

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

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

func text(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
