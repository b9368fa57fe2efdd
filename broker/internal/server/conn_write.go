package server

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// pending is a request that awaits its answer.
type pending struct {
	correlationID int32
	// reply is nil if no answer is due.
	reply  reply
	memory hold
	// report is set if it has a slot in conn.reports, and bare if its answer has no header.
	report, bare bool
}

func (c *conn) enqueue(p pending) error {
	if p.reply == nil {
		c.retire(&p)
		return nil
	}
	select {
	case c.queue <- p:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func (c *conn) retire(p *pending) {
	c.retired.Add(1)
	if p.memory.release(); p.report {
		<-c.reports
	}
}

func (c *conn) writeReplies() error {
	defer c.feed.close()
	for {
		var next pending
		select {
		case next = <-c.queue:
		case <-c.ctx.Done():
			return nil
		}
		resp := next.reply()
		if resp == nil || c.ctx.Err() != nil {
			return nil
		}
		if err := c.write(&next, resp); err != nil {
			return err
		}
		c.retire(&next)
		c.active()
	}
}

func (c *conn) write(to *pending, resp kmsg.Response) error {
	size := entryCost
	answer, _ := resp.(*fetched)
	if answer != nil {
		size += answer.frameSize()
	}
	frame := make([]byte, 4, size)
	if !to.bare {
		frame = binary.BigEndian.AppendUint32(frame, uint32(to.correlationID))
	}
	if wire.HasFlexibleHeader(resp) {
		frame = append(frame, 0)
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))

	defer c.room.release()
	if answer != nil && len(answer.pieces) > 0 {
		return c.writeFetched(frame, answer)
	}
	c.room.set(cap(frame))
	_, err := c.Out.Write(frame)
	return err
}
