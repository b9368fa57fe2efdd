package console

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/broker/brokertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func ask(h http.Handler, method, target string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(method, target, nil))
	return answer
}

func TestViewersCostTheBrokersNothing(t *testing.T) {
	cluster := brokertest.New(t)
	if err := cluster.CreateTopic(t.Context(), "orders", 2); err != nil {
		t.Fatal(err)
	}
	var writes atomic.Int64
	c, err := New(Config{Brokers: cluster.Addrs(), Interval: MaxInterval, Timeout: time.Minute, Dialer: &kafka.Dialer{
		DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return countingConn{conn, &writes}, err
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	var running, viewers sync.WaitGroup
	running.Go(func() { c.Run(t.Context()) })
	t.Cleanup(running.Wait)
	for tick := time.Tick(time.Millisecond); len(c.latest.Load().Times) == 0; {
		<-tick
	}
	before := writes.Load()
	for range 100 {
		viewers.Go(func() {
			for target, want := range map[string]string{"/": "<title>", "/state.json": `"name":"orders"`, "/metrics": "onceward_cluster_up 1", "/healthz": ""} {
				if body := ask(c, http.MethodGet, target).Body.String(); !strings.Contains(body, want) {
					t.Errorf("%s gives %s", target, body)
				}
			}
		})
	}
	if viewers.Wait(); before == 0 || writes.Load() != before {
		t.Errorf("the reading took %d writes, and the viewers %d", before, writes.Load()-before)
	}
}

func TestItOnlyReadsAndEveryAnswerHasThePolicy(t *testing.T) {
	c, err := New(Config{Brokers: brokertest.New(t).Addrs()})
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]int{
		"GET /": 200, "HEAD /metrics": 200, "GET /console.js": 200, "GET /healthz": 503, "GET /page/": 404, "GET /routes.go": 404,
		"POST /": 405, "PUT /state.json": 405, "DELETE /metrics": 405,
	} {
		method, target, _ := strings.Cut(request, " ")
		answer := ask(c, method, target)
		if policy := answer.Header().Get("Content-Security-Policy"); answer.Code != want || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s gives %d with the policy %q, want %d", request, answer.Code, policy, want)
		}
	}
}

// serveNothing returns the address of a server that answers 404 to whatever it admits.
func serveNothing(t *testing.T) string {
	t.Helper()
	listener, err := Listen(":0")
	if err != nil || !OnLoopback(listener) {
		t.Fatalf("without a host it listens on %v, %v", listener, err)
	}
	ended := make(chan error)
	go func() { ended <- Serve(t.Context(), listener, http.NotFoundHandler()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func TestOnLoopbackOtherHostsAreRefused(t *testing.T) {
	addr := serveNothing(t)
	for host, admitted := range map[string]bool{
		addr: true, "localhost": true, "LOCALHOST:9": true, "[::1]:9": true, "[::1]": true,
		"shop.example": false, "localhost.example:9": false, "127.0.0.1.example": false, "192.0.2.1:9": false,
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr, nil)
		req.Host, req.Close = host, true // only the header changes
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		if _ = resp.Body.Close(); (resp.StatusCode == http.StatusNotFound) != admitted {
			t.Errorf("Host: %s gives %s", host, resp.Status)
		}
	}
}

func TestAConnectionBeyondTheLimitIsClosed(t *testing.T) {
	addr := serveNothing(t)
	for i := 1; i <= maxConnections+1; i++ {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
		_, unread := conn.Read(make([]byte, 1))
		if err = errors.Join(err, unread); (err == nil) != (i <= maxConnections) {
			t.Fatalf("connection %d: %v", i, err)
		}
	}
}
