package server

import (
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/internal/wire"
)

// A Server without its parts panics: on Produce as it begins, and on Fetch in the reply.
func TestAPanicEndsOnlyItsConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g, _ := gate.New(gate.Config{}, gate.Placement{})
	var log strings.Builder
	s := &Server{Door: g.Door(1, nil), Logger: slog.New(slog.NewTextHandler(&log, nil))}
	stopped := make(chan error)
	go func() { stopped <- s.Serve(t.Context(), listener) }()
	for _, req := range []kmsg.Request{new(kmsg.ProduceRequest), new(kmsg.FetchRequest), new(kmsg.ApiVersionsRequest)} {
		conn, err := wire.Dial(t.Context(), nil, listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Request(t.Context(), req); (err == nil) != (req.Key() == kmsg.ApiVersions.Int16()) {
			t.Errorf("%s: got %v", kmsg.NameForKey(req.Key()), err)
		}
		conn.Close()
	}
	_ = listener.Close()
	if err := <-stopped; strings.Count(log.String(), "caused a panic") != 2 {
		t.Errorf("it stopped with %v, and the log has:\n%s", err, &log)
	}
	if l := s.serving.Load(); l.clients != 0 || len(l.conns) != 0 || l.memory.used != 0 {
		t.Errorf("%d clients and %d bytes remain", l.clients, l.memory.used)
	}
}
