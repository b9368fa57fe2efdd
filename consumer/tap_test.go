package consumer_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// tap sits in one consumer's connections to the test's cluster. It counts
// requests, can cut or mute the consumer, and can edit the brokers' answers into
// ones that are hard to provoke.
type tap struct {
	// edit, if set, sees each answer, and may block to delay it.
	edit func(kmsg.Response)

	mu       sync.Mutex
	conns    []net.Conn
	requests map[kmsg.Key]int
	severed  bool
	muted    bool
}

func (t *tap) dialer() *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.severed {
			return nil, errors.New("the test has cut the network")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		t.conns = append(t.conns, conn)
		return &tappedConn{Conn: conn, tap: t}, nil
	}}
}

// sever closes all connections and refuses new ones, until mend.
func (t *tap) sever() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.severed = true
	for _, conn := range t.conns {
		_ = conn.Close()
	}
}

func (t *tap) mend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.severed = false
}

// mute swallows all further requests.
func (t *tap) mute() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.muted = true
}

func (t *tap) count(key kmsg.Key) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requests[key]
}

type tappedConn struct {
	net.Conn
	tap     *tap
	awaited []kmsg.Response // guarded by tap.mu
	unread  bytes.Buffer
}

// Write relies on getting one whole request.
func (c *tappedConn) Write(frame []byte) (int, error) {
	key := kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
	resp := key.Response()
	resp.SetVersion(int16(binary.BigEndian.Uint16(frame[6:])))

	t := c.tap
	t.mu.Lock()
	if t.requests == nil {
		t.requests = map[kmsg.Key]int{}
	}
	t.requests[key]++
	c.awaited = append(c.awaited, resp)
	muted := t.muted
	t.mu.Unlock()
	if muted {
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}

func (c *tappedConn) Read(p []byte) (int, error) {
	if c.unread.Len() == 0 {
		if err := c.relay(); err != nil {
			return 0, err
		}
	}
	return c.unread.Read(p)
}

func (c *tappedConn) relay() error {
	frame, err := wire.ReadFrame(c.Conn, nil, 64<<20)
	if err != nil {
		return err
	}
	c.tap.mu.Lock()
	resp := c.awaited[0]
	c.awaited = c.awaited[1:]
	c.tap.mu.Unlock()

	if c.tap.edit != nil {
		head := 4
		if wire.HasFlexibleHeader(resp) {
			head++ // no tags
		}
		if err := resp.ReadFrom(frame[head:]); err != nil {
			return err
		}
		c.tap.edit(resp)
		frame = resp.AppendTo(frame[:head:head])
	}
	c.unread.Write(binary.BigEndian.AppendUint32(nil, uint32(len(frame))))
	c.unread.Write(frame)
	return nil
}

// editing returns a tap that shows edit the answers of type R.
func editing[R kmsg.Response](edit func(R)) *tap {
	return &tap{edit: func(resp kmsg.Response) {
		if r, ok := resp.(R); ok {
			edit(r)
		}
	}}
}

// editingBatches returns a tap that shows edit each partition's part of a fetch, if it has records.
func editingBatches(edit func(*kmsg.FetchResponseTopicPartition)) *tap {
	return editing(func(resp *kmsg.FetchResponse) {
		for _, t := range resp.Topics {
			for i := range t.Partitions {
				if len(t.Partitions[i].RecordBatches) > 0 {
					edit(&t.Partitions[i])
				}
			}
		}
	})
}
