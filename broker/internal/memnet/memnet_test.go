package memnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// rig has a connection from a client to a server.
type rig struct {
	*testing.T
	*Network
	client, server *Host
	near, far      net.Conn
}

func withRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{T: t, Network: New(time.Millisecond, 1)}
		r.client, r.server = r.Boot("client"), r.Boot("server")
		r.near = r.dial(nil)
		r.far, _ = r.server.Accept() // which has just been reached
		test(r)
	})
}

func (r rig) dial(want error) net.Conn {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
	defer cancel()
	c, err := r.client.Dial(ctx, "tcp", "server")
	if !errors.Is(err, want) {
		r.Fatalf("dial: %v, want %v", err, want)
	}
	return c
}

func (r rig) send(c net.Conn, texts ...string) {
	r.Helper()
	for _, text := range texts {
		if _, err := io.WriteString(c, text); err != nil {
			r.Fatal(err)
		}
	}
}

// expect reads for up to an hour.
func (r rig) expect(c net.Conn, text string, end error) {
	r.Helper()
	_ = c.SetReadDeadline(time.Now().Add(time.Hour))
	if got, err := io.ReadAll(c); string(got) != text || !errors.Is(err, end) {
		r.Fatalf("read %q, %v; want %q, %v", got, err, text, end)
	}
}

func everywhere(_, _ string) bool { return true }

func TestKilledHostIsHeardToTheEndAndThenRefuses(t *testing.T) {
	withRig(t, func(r rig) {
		r.send(r.far, "a", "b", "c", "d")
		r.server.Kill()
		r.expect(r.near, "abcd", nil)
		r.expect(r.far, "", net.ErrClosed)
		r.dial(syscall.ECONNREFUSED)
	})
}

func TestVanishedHostIsSilentUntilItBoots(t *testing.T) {
	withRig(t, func(r rig) {
		r.server.Vanish()
		r.expect(r.near, "", os.ErrDeadlineExceeded)
		r.dial(context.DeadlineExceeded)
		r.Boot("server")
		r.expect(r.near, "", nil)
		r.dial(nil)
	})
}

func TestCutHoldsBytesAndDials(t *testing.T) {
	withRig(t, func(r rig) {
		f := r.Disturb(Rule{Between: everywhere, HoldRequests: true, HoldReplies: true})
		r.send(r.near, "a")
		r.expect(r.far, "", os.ErrDeadlineExceeded)
		r.dial(context.DeadlineExceeded)
		f.End(DeliverAwaited)
		r.expect(r.far, "a", os.ErrDeadlineExceeded)
		r.dial(nil)
	})
}

func TestDelayIsAdded(t *testing.T) {
	withRig(t, func(r rig) {
		r.Disturb(Rule{Between: everywhere, Delay: time.Minute})
		sent := time.Now()
		r.send(r.near, "a")
		if _, err := r.far.Read(make([]byte, 1)); err != nil || time.Since(sent).Round(time.Second) != time.Minute {
			r.Errorf("%v after %v", err, time.Since(sent))
		}
	})
}

func TestSeveredRequestArrivesLateOrNever(t *testing.T) {
	for how, want := range map[Ending]struct {
		text string
		end  error
	}{Deliver: {"a", os.ErrDeadlineExceeded}, DeliverAwaited: {"", syscall.ECONNRESET}, Reset: {"", syscall.ECONNRESET}} {
		withRig(t, func(r rig) {
			f := r.Disturb(Rule{Between: everywhere, HoldRequests: true, OnlyOpen: true})
			r.send(r.near, "a")
			r.send(r.dial(nil), "spared")
			if severed := f.Sever(); severed != 1 {
				r.Errorf("severed %d connections", severed)
			}
			r.expect(r.near, "", syscall.ECONNRESET)
			f.End(how)
			r.expect(r.far, want.text, want.end)
		})
	}
}
