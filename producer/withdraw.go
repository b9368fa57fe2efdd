package producer

import "slices"

func (b *batch) hasCancelled() bool {
	if b.left {
		return false
	}
	for i := range b.entries {
		if b.entries[i].ctx.Err() != nil {
			return true
		}
	}
	return false
}

// withdraw fails the messages that have not left and whose context has ended.
// One from SendAsync takes the later ones of its key with it. One from Send
// does not: its caller was still waiting, so nothing was sent to follow it.
// It needs p.mu.
func (p *Producer) withdraw(part *partition) {
	broken := map[string]error{} // by key
	for _, b := range part.queue {
		if b.left {
			continue
		}
		b.records.Filter(func(i int, key []byte) (keep bool) {
			e := &b.entries[i]
			var cause error
			if e.ctx.Err() != nil {
				cause = part.explain(whyEnded(e.ctx))
				if e.waiter == nil && key != nil {
					broken[string(key)] = behind(cause)
				}
			} else if key != nil {
				cause = broken[string(key)]
			}
			if cause != nil {
				p.finish(b.detach(e, part.failure(cause)))
			}
			return cause == nil
		})
		b.entries = slices.DeleteFunc(b.entries, func(e entry) bool { return e.ctx == nil })
	}
	part.dropEmpty()
	p.announce()
}

// detach moves e into a failed batch of its own, and leaves a zero entry.
func (b *batch) detach(e *entry, failure error) *batch {
	alone := &batch{partition: b.partition, entries: []entry{*e}, cost: e.cost, failure: failure}
	if e.waiter == nil {
		alone.async = 1
	}
	b.cost -= alone.cost
	b.async -= alone.async
	*e = entry{}
	return alone
}
