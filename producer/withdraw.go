package producer

func (b *batch) hasCancelled() bool {
	if b.left {
		return false
	}
	for e := range b.entries.all {
		if e.ctx.Err() != nil {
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
		if !b.left && (len(broken) > 0 || b.hasCancelled()) {
			p.withdrawFrom(b, broken)
		}
	}
	part.dropEmpty()
	p.progress.Broadcast()
}

func (p *Producer) withdrawFrom(b *batch, broken map[string]error) {
	part, old := b.partition, b.entries
	b.entries, b.shared = entries{}, nil
	b.async, b.waiters, b.callbacks = 0, 0, 0
	next := 0
	b.records.Filter(func(_ int, key []byte) (keep bool) {
		e := old.at(next)
		if e.count--; e.count == 0 {
			next++
		}
		var cause error
		if e.ctx.Err() != nil {
			cause = part.explain(whyEnded(e.ctx))
			if e.waiter == nil && key != nil {
				broken[string(key)] = behind(cause)
			}
		} else if key != nil {
			cause = broken[string(key)]
		}
		if cause == nil {
			b.note(e)
			return true
		}
		// It takes along the cost of what its callback keeps alive.
		alone := &batch{partition: part, cost: cost(len(e.key) + len(e.value)), failure: part.failure(cause)}
		alone.note(e)
		b.cost -= alone.cost
		p.finish(alone)
		return false
	})
	old.clear()
	var left int64
	if n := b.records.Count(); n > 0 {
		left = min(b.cost, int64(b.records.Size()+n*entryBytes))
	}
	p.room.release(b.cost - left)
	b.cost = left
}

// note gives b an entry for one of the messages that e stood for.
func (b *batch) note(e *entry) {
	own := b.entries.add()
	*own = *e
	own.count = 1
	if e.waiter != nil {
		b.waiters++
		return
	}
	if b.async++; e.done != nil {
		b.callbacks++
	}
}
