package server

import (
	"context"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/internal/wire"
)

// A pipe has no buffer, so an answer is due until the client has read it.
func TestDrainWaitsForTheAnswersThatAreDue(t *testing.T) {
	for name, c := range map[string]struct {
		after func(client net.Conn)
		want  time.Duration
	}{
		"read":      {func(client net.Conn) { _, _ = wire.ReadFrame(client, nil, 1<<20) }, time.Second},
		"abandoned": {func(client net.Conn) { _ = client.Close() }, time.Second},
		"half read": {func(client net.Conn) { _, _ = io.CopyN(io.Discard, client, 4) }, 5 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, _ := gate.New(gate.Config{}, gate.Placement{})
			s := &Server{Door: g.Door(1, nil), Logger: slog.New(slog.DiscardHandler)}
			client, socket := net.Pipe()
			go s.openLobby().enter(t.Context(), socket).serve()
			ask := func() {
				_, _ = client.Write(kmsg.NewRequestFormatter().AppendRequest(nil, new(kmsg.ApiVersionsRequest), 1))
			}
			ask()
			synctest.Wait()
			time.AfterFunc(time.Second/2, ask) // which comes too late to be waited for
			time.AfterFunc(time.Second, func() { c.after(client) })

			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			start := time.Now()
			if s.Drain(ctx); time.Since(start).Truncate(time.Second/10) != c.want {
				t.Errorf("%s: it took %v of simulated time", name, time.Since(start))
			}
		})
	}
}
