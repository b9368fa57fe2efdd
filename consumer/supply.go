package consumer

import (
	"errors"

	"github.com/onceward/onceward/internal/fifo"
)

const (
	// heldBytes is how much of all partitions is unpacked or in a window before fetching waits for the user.
	heldBytes = 64 << 20
	// A partition with less than quietBytes in its window does not wait for its turn behind backlogs.
	quietBytes = 16 << 10
)

var errConfigGoexit = errors.New("Config.MessageID or Config.SkipGap called runtime.Goexit")

// supply is the claims that have records to decode, and room for them. Whoever
// is about to need messages decodes them. Until then they are bytes, which cost
// the collector nothing, and afterwards they are in that core's cache.
// Consumer.mu guards it.
type supply struct {
	turns    fifo.Queue[*claim] // some may no longer be able to supply
	decoding int                // claims that somebody is at work on
	// messageBytes is the mean size in the last slab.
	messageBytes int
}

func (s *supply) offered() bool { return s.turns.Len() > 0 }

// sated reports whether enough is fetched for now. It never is while the user lacks
// work, and failing and paused partitions do not count, so none can keep the others out.
func (c *Consumer) sated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := 0
	for _, cl := range c.claims {
		if cl.held || len(cl.failing) > 0 {
			continue
		}
		_, bytes := cl.progress.Window()
		if held += bytes; cl.waiting != nil {
			held += cl.waitingBytes
		}
	}
	return held >= heldBytes && (c.delivery.ready() || c.supply.offered())
}

func (cl *claim) quiet() bool {
	messages, bytes := cl.progress.Window()
	return messages < slabSize && bytes < quietBytes
}

func (cl *claim) canSupply() bool { return cl.waiting != nil && !cl.decoding && cl.hasRoom() }

// offer gives cl a turn, if it can use one. It wakes nobody.
func (cl *claim) offer() {
	if !cl.offered && !cl.held && cl.canSupply() {
		cl.offered = true
		cl.consumer.supply.turns.Push(cl)
	}
}

// decodeNext gives the delivery the next slab of the claim whose turn it is, and
// reports whether there was one. If so, it has released c.mu meanwhile.
func (c *Consumer) decodeNext() bool {
	for c.supply.offered() {
		cl := c.supply.turns.Pop()
		if cl.offered = false; !cl.held && cl.canSupply() {
			cl.decode()
			return true
		}
	}
	return false
}

// decode admits a slab to the window. It releases c.mu meanwhile.
func (cl *claim) decode() {
	c, d := cl.consumer, cl.waiting
	messages, bytes := cl.progress.Window()
	var slab []Message
	err := errConfigGoexit
	cl.decoding = true
	c.supply.decoding++
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		c.supply.decoding--
		if cl.decoding = false; cl.revoked {
			return
		}
		cl.admit(slab)
		if err != nil || d.left == 0 {
			if cl.waiting, cl.decodeErr = nil, err; err == nil && d.spent() {
				cl.pass(d.chunk.Next)
			}
			cl.drained.Broadcast()
		}
		cl.offer()
	}()
	slab, err = d.decode(c.config.Window-messages, c.config.WindowBytes-bytes)
}

func (cl *claim) admit(slab []Message) {
	c, bytes, passed := cl.consumer, 0, 0
	for i := range slab {
		m := &slab[i]
		size := m.size()
		var fresh bool
		if m.ticket, fresh = cl.progress.Add(m.Offset, m.epoch, size); fresh {
			c.delivery.add(m)
		} else {
			passed++
		}
		bytes += size
	}
	if len(slab) > 0 {
		c.supply.messageBytes = bytes / len(slab)
		if c.telemetry != nil {
			c.telemetry.Consumed(cl.partition.Topic, len(slab)-passed)
		}
	}
	if passed > 0 {
		c.member.CommitSoon()
	}
}
