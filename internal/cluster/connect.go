package cluster

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/wire"
)

// headStart is how long one broker is dialled alone.
const headStart = time.Second

// connect dials the next of addrs. While that is silent, as a frozen broker is
// until the dial's time-out, it dials the others too, and keeps the first to answer.
func (c *Client) connect(ctx context.Context, addrs []string) (conn *wire.Conn, err error) {
	type result struct {
		conn *wire.Conn
		err  error
	}
	ctx, settle := context.WithCancel(ctx)
	defer settle()
	results, begun := make(chan result), 0
	dial := func() {
		addr := addrs[c.next%len(addrs)]
		c.next++
		begun++
		go func() {
			conn, err := wire.Dial(ctx, c.dialer, addr)
			results <- result{conn, err}
		}()
	}
	ticker := time.NewTicker(headStart)
	defer ticker.Stop()
	dial()
	for ended, settled := 0, false; ended < begun; {
		select {
		case <-ticker.C:
			if begun < len(addrs) && ctx.Err() == nil {
				dial()
			}
		case r := <-results:
			if ended++; !settled {
				conn, err = r.conn, r.err
				if settled = err == nil || !wire.Retriable(err); settled {
					settle()
				}
			} else if r.conn != nil {
				r.conn.Close()
			}
		}
	}
	return conn, err
}
