package server

import (
	"container/list"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/retry"
)

const (
	// maxStrangers is how many connections may have yet to show who they are.
	maxStrangers = 1024
	// maxComplaints is how many connections are logged in a minute.
	maxComplaints = 20
)

// lobby is what the connections of one listener share. Each is a stranger until it
// has logged in, if it must, and then a client or a peer.
type lobby struct {
	*Server
	memory *budget

	mu        sync.Mutex
	conns     map[*conn]struct{}
	strangers list.List // of *conn, the oldest first
	clients   int

	minute     time.Time
	complaints int
}

func (s *Server) openLobby() *lobby {
	l := &lobby{Server: s, memory: newBudget(s.Door.MaxRequestMemory), conns: map[*conn]struct{}{}}
	s.serving.Store(l)
	return l
}

// Serve returns once ctx has ended or the listener is closed, and all connections with it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var conns sync.WaitGroup
	defer conns.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	l := s.openLobby()
	for pause := retry.New(10*time.Millisecond, time.Second); ; {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		}
		if err != nil { // such as too many open files, which passes
			s.Logger.Error("cannot accept a connection", "error", err)
			if err := pause.Wait(ctx); err != nil {
				return err
			}
			continue
		}
		pause.Reset()
		conns.Go(l.enter(ctx, socket).serve)
	}
}

// enter never refuses, as the newcomer may be a peer. It makes room by closing the oldest stranger.
func (l *lobby) enter(ctx context.Context, socket net.Conn) *conn {
	c := &conn{lobby: l, socket: socket}
	c.ctx, c.end = context.WithCancelCause(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.strangers.Len() == maxStrangers {
		l.strangers.Remove(l.strangers.Front()).(*conn).end(offencef("it is the oldest of %d connections that have not logged in", maxStrangers))
	}
	c.place, l.conns[c] = l.strangers.PushBack(c), struct{}{}
	return c
}

// seat takes in a stranger that has shown who it is. Peers count toward no limit.
func (l *lobby) seat(c *conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.strangers.Remove(c.place)
	if c.Peer {
		return nil
	}
	if l.clients == l.Door.MaxConnections {
		return offencef("the node has its limit of %d clients", l.clients)
	}
	l.clients++
	c.seated = true
	return nil
}

func (l *lobby) leave(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, c)
	if l.strangers.Remove(c.place); c.seated {
		l.clients--
	}
}

// complain logs why a connection was closed, but lets nobody fill the disk that way.
func (l *lobby) complain(from net.Addr, reason error) {
	l.mu.Lock()
	if now := time.Now(); now.Sub(l.minute) > time.Minute {
		l.minute, l.complaints = now, 0
	}
	l.complaints++
	n := l.complaints
	l.mu.Unlock()
	if n <= maxComplaints {
		l.Logger.Warn("closed a connection", "from", from, "error", reason)
	}
	if n == maxComplaints {
		l.Logger.Warn("more closed connections go unreported for up to a minute")
	}
}
