package redistest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/service"
	"github.com/onceward/onceward/integration/internal/wait"
)

// Server is a Redis server that belongs to one test. It has the methods Addr,
// DSN, Kill and Restart, and is killed when the test ends.
type Server struct {
	*service.Process
	// Client is connected to this server alone.
	Client *redis.Client

	password string
}

// Private starts a server that syncs every write, unless options say otherwise.
// They go on its command line, as in "--appendonly", "no".
func Private(t testing.TB, options ...string) *Server {
	t.Helper()
	return start(t, "redis", rand.Text(), "", options)
}

func start(t testing.TB, kind, password, conf string, options []string) *Server {
	t.Helper()
	if kind == "redis" {
		// By default a master waits 5 s for more replicas before it serves the first.
		options = append([]string{"--repl-diskless-sync-delay", "0"}, options...)
	}
	process := service.Start(t, service.Spec{
		Kind: kind, Files: map[string]string{"password": password, "redis.conf": conf}, Options: options, Ping: ping,
	})
	return &Server{Process: process, Client: Open(t, parse(t, process.DSN())), password: password}
}

func ping(ctx context.Context, url string) error {
	options, err := redis.ParseURL(url)
	if err != nil {
		return err
	}
	// go-redis would log each refused connection, and pause after it.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", options.Addr)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	return errors.Join(client.Ping(ctx).Err(), client.Close(), conn.Close())
}

// Options returns the settings that reach s. The caller may change them.
func (s *Server) Options() *redis.Options {
	return &redis.Options{Addr: s.Addr(), Password: s.password}
}

// Replica starts a server that follows master, which is s's address or that of a
// proxy to it, and returns once it is online. It must be s's first.
func (s *Server) Replica(t testing.TB, master string) *Server {
	t.Helper()
	host, port := split(t, master)
	replica := start(t, "redis", s.password, "", []string{"--replicaof", host, port})
	awaitReplica(t, s, replica)
	return replica
}

func awaitReplica(t testing.TB, master, replica *Server) {
	t.Helper()
	await(t, master, ",state=online", "info", "replication")
	await(t, replica, "master_link_status:up", "info", "replication")
}

// await returns once s's reply to command has text in it.
func await(t testing.TB, s *Server, text string, command ...any) {
	t.Helper()
	wait.For(t, fmt.Sprintf("%q from %v at %s", text, command, s.Addr()), func(ctx context.Context) error {
		reply, err := s.Client.Do(ctx, command...).Result()
		if err == nil && !strings.Contains(fmt.Sprint(reply), text) {
			err = fmt.Errorf("the reply is %v", reply)
		}
		return err
	})
}

func split(t testing.TB, addr string) (host, port string) {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	must.Succeed(t, err)
	return host, port
}
