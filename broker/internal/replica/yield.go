package replica

import "context"

// Yield makes the replica refuse appends as if it did not lead, until Resume.
// Once AwaitCommitted has agreed, the lead can pass on with nothing lost under
// acks=1, and with no batch stored whose sender was told to try again.
func (p *Partition) Yield() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yielding++
}

// Resume undoes one Yield.
func (p *Partition) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yielding--
}

// AwaitCommitted reports whether the replica leads and its whole log comes to be committed before ctx ends.
func (p *Partition) AwaitCommitted(ctx context.Context) bool {
	w := NewWatcher()
	defer p.Forget(w)
	for {
		p.mu.Lock()
		leads := p.checkLeader(AnyEpoch) == nil
		committed, stuck := leads && p.hw >= p.log.End(), !leads || p.isr.tooSmall()
		p.onCommit.add(w)
		p.mu.Unlock()
		if committed || stuck {
			return committed
		}
		select {
		case <-w:
		case <-ctx.Done():
			return false
		}
	}
}
