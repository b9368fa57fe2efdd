package outboxcontract

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

// Cable carries what one producer writes to the brokers, and can hold or spoil it.
type Cable struct {
	mu     sync.Mutex
	hold   []byte
	resume chan struct{}
	spoil  []byte

	// Held and Spoilt count the requests and the batches that met those faults.
	Held, Spoilt atomic.Int64
}

// Hold keeps back each request that contains part, until release is called.
func (c *Cable) Hold(part string) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resume := make(chan struct{})
	c.hold, c.resume = []byte(part), resume
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hold = nil
		close(resume)
	})
}

// Spoil makes the broker refuse for good each batch that contains part. An empty part ends that.
func (c *Cable) Spoil(part string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spoil = []byte(part)
}

func (c *Cable) dialer() *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &cabledConn{Conn: conn, cable: c}, nil
	}}
}

type cabledConn struct {
	net.Conn
	cable  *Cable
	unsent []byte
}

// Write gathers whole requests, as a producer writes a large one in pieces.
func (c *cabledConn) Write(p []byte) (int, error) {
	for c.unsent = append(c.unsent, p...); len(c.unsent) >= 4; {
		size := 4 + int(binary.BigEndian.Uint32(c.unsent))
		if size > len(c.unsent) {
			break
		}
		if err := c.pass(c.unsent[:size]); err != nil {
			return 0, err
		}
		c.unsent = c.unsent[size:]
	}
	return len(p), nil
}

func (c *cabledConn) pass(request []byte) error {
	c.cable.mu.Lock()
	hold, resume, spoil := c.cable.hold, c.cable.resume, c.cable.spoil
	c.cable.mu.Unlock()
	if len(hold) > 0 && bytes.Contains(request, hold) {
		c.cable.Held.Add(1)
		<-resume
	}
	if len(spoil) > 0 && bytes.Contains(request, spoil) {
		c.cable.spoilBatches(request, spoil)
	}
	_, err := c.Conn.Write(request)
	return err
}

// spoilBatches finds batches by their checksums, and gives each a wrong count
// of records under a right checksum.
func (c *Cable) spoilBatches(request, part []byte) {
	for at := range request {
		batch, _, err := record.Split(request[at:])
		if err == nil && batch.Verify() == nil && bytes.Contains(batch, part) {
			batch[record.HeaderSize-2]++
			batch.Seal(batch.Stamp())
			c.Spoilt.Add(1)
		}
	}
}
