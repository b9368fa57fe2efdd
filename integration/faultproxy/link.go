package faultproxy

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

const bufferSize = 32 << 10

// link is one client's connection and its counterpart to the server.
type link struct {
	client, server net.Conn
	// onReply is a fault that strikes when the server next sends.
	onReply atomic.Pointer[Fault]
}

func (p *Proxy) serve(up context.Context, client net.Conn) {
	server, err := new(net.Dialer).DialContext(up, "tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	defer context.AfterFunc(up, l.cut)()
	replies := make(chan struct{})
	go func() {
		defer close(replies)
		defer l.cut()
		l.forwardReplies(up)
	}()
	if awaitReply := p.forwardRequests(up, l); !awaitReply {
		l.cut()
	}
	<-replies
}

func (l *link) cut() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (l *link) forwardReplies(up context.Context) {
	buffer := make([]byte, bufferSize)
	for {
		n, err := l.server.Read(buffer)
		if err != nil || up.Err() != nil {
			return
		}
		if f := l.onReply.Load(); f != nil {
			close(f.happened)
			return
		}
		if _, err := l.client.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// forwardRequests reports whether the server has a last request to answer.
func (p *Proxy) forwardRequests(up context.Context, l *link) (awaitReply bool) {
	// The bytes before each read stay in front of it, as a pattern may span two.
	seen := make([]byte, 0, MaxPattern+bufferSize)
	for {
		seen = append(seen[:0], seen[max(0, len(seen)-MaxPattern):]...)
		n, err := l.client.Read(seen[len(seen):cap(seen)])
		if err != nil {
			return awaitReply
		}
		seen = seen[:len(seen)+n]
		time.Sleep(time.Duration(p.delay.Load()))
		// The cut that follows Down takes a moment, in which nothing may slip through.
		if up.Err() != nil {
			return false
		}
		if f := p.take(l, seen, n); f != nil {
			if !l.strike(up, f) {
				return false
			}
			awaitReply = f.action == CutAndHold
		}
		if _, err := l.server.Write(seen[len(seen)-n:]); err != nil {
			return false
		}
	}
}

// strike reports whether the request is to reach the server.
func (l *link) strike(up context.Context, f *Fault) bool {
	if f.action == CutAfter {
		l.onReply.Store(f)
		return true
	}
	close(f.happened)
	if f.action == CutBefore {
		return false
	}
	if f.action == CutAndHold {
		_ = l.client.Close()
	}
	select {
	case <-f.released:
		return true
	case <-up.Done():
		return false
	}
}
