package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/wire"
)

const (
	// maxConnections keeps viewers from using up the open files of a broker in the same process.
	maxConnections = 1024
	maxHeaderBytes = 64 << 10
	readTimeout    = 10 * time.Second
	// writeTimeout also bounds an idle connection.
	writeTimeout = time.Minute
)

// Listen binds addr. A missing host, as in ":8080", means 127.0.0.1.
func Listen(addr string) (net.Listener, error) {
	host, port, err := wire.SplitAddr(addr)
	if err != nil {
		return nil, fmt.Errorf("%w, as in 127.0.0.1:8080", err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address, or port 0 for any that is free", err)
	}
	return listener, nil
}

// OnLoopback reports whether only this machine can reach listener.
func OnLoopback(listener net.Listener) bool { return namesLoopback(listener.Addr().String()) }

// Serve answers with handler, a Console or a site that has mounted one, until ctx ends. It closes listener.
//
// On loopback it refuses requests for any other host. Otherwise a web site could
// point its own name at 127.0.0.1, and read the answers in its visitor's browser.
// Beyond loopback it does so only if given ownNames, each with or without a port: then it admits those, localhost and any IP address.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, ownNames ...string) error {
	handler = refuseForeignHosts(handler, OnLoopback(listener), ownNames)
	var open atomic.Int32
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: writeTimeout,
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				if open.Add(1) > maxConnections {
					_ = conn.Close()
				}
			case http.StateClosed, http.StateHijacked:
				open.Add(-1)
			}
		},
	}
	defer func() { _ = server.Close() }()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func refuseForeignHosts(next http.Handler, onLoopback bool, ownNames []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case namesLoopback(r.Host):
		case onLoopback:
			http.Error(w, "This server listens on loopback, and answers only to localhost or a loopback address such as 127.0.0.1.", http.StatusForbidden)
			return
		case len(ownNames) > 0 && !isAddressOrAmong(r.Host, ownNames):
			http.Error(w, "This server answers only to an IP address, localhost, or the name that it was told to listen on.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// namesLoopback takes a host with or without a port, and asks no resolver.
func namesLoopback(hostPort string) bool {
	addr, err := netip.ParseAddr(hostOf(hostPort))
	return err == nil && addr.IsLoopback() || strings.EqualFold(hostOf(hostPort), "localhost")
}

func isAddressOrAmong(hostPort string, names []string) bool {
	_, err := netip.ParseAddr(hostOf(hostPort))
	return err == nil || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(hostOf(name), hostOf(hostPort)) })
}

func hostOf(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }
