package peer

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net"
	"sync"

	"github.com/onceward/onceward/internal/wire"
)

// maxIdle is the most unused connections to one node.
const maxIdle = 16

// Pool makes calls that may wait, each on a connection of its own so that none holds up another.
type Pool struct {
	Dial Dial
	// Connect returns a socket that has passed the node's door.
	Connect func(ctx context.Context, node int32) (net.Conn, error)

	mu   sync.Mutex
	idle map[int32][]*wire.Conn
}

// Call sends args as JSON. The answer is an error code and then a body.
func Call[Args any](ctx context.Context, p *Pool, node int32, key int16, args Args) (body []byte, err error) {
	req := &Blob{Kind: key}
	if req.Body, err = json.Marshal(args); err != nil {
		return nil, err
	}
	conn := p.take(node)
	if conn == nil {
		if conn, err = p.Dial(ctx, node); err != nil {
			return nil, err
		}
	}
	defer p.put(node, conn)
	resp, err := conn.Request(ctx, req)
	if err != nil {
		return nil, err
	}
	if body = resp.(*Blob).Body; len(body) < 2 {
		return nil, wire.ErrMalformed
	}
	return body[2:], wire.Error(int16(binary.BigEndian.Uint16(body)))
}

// Answer is the reply to a Call.
func Answer(key, code int16, body []byte) *Blob {
	return &Blob{Kind: key, Body: append(binary.BigEndian.AppendUint16(nil, uint16(code)), body...)}
}

func (p *Pool) take(node int32) *wire.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for n := len(p.idle[node]); n > 0; n-- {
		conn := p.idle[node][n-1]
		if p.idle[node] = p.idle[node][:n-1]; conn.Err() == nil {
			return conn
		}
	}
	return nil
}

func (p *Pool) put(node int32, conn *wire.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn.Err() != nil || len(p.idle[node]) == maxIdle {
		conn.Close()
		return
	}
	if p.idle == nil {
		p.idle = map[int32][]*wire.Conn{}
	}
	p.idle[node] = append(p.idle[node], conn)
}

// Close follows the last call.
func (p *Pool) Close() {
	for _, conns := range p.idle {
		for _, conn := range conns {
			conn.Close()
		}
	}
}
