package service

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

// These ports lie below those that the system gives to outgoing connections,
// so none of those takes a killed server's port before it is back.
const firstPort, ports = 20000, 12000

// taken holds the ports that FindPort has returned, whose servers may be down or yet to start.
var taken sync.Map

// FreePort is FindPort for a test.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := FindPort()
	if err != nil {
		t.Fatal(err)
	}
	return port
}

// FindPort returns a port on which nothing listens, and never the same one twice.
func FindPort() (int, error) {
	err := errors.New("all that were tried are taken")
	for range 100 {
		port := firstPort + rand.IntN(ports)
		if _, again := taken.LoadOrStore(port, true); again {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", Address(port)); err == nil && listener.Close() == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}

// Address is that of a port on loopback.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
