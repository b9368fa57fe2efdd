package memnet

import (
	"slices"
	"time"
)

// Rule says which connections a fault disturbs, and how.
type Rule struct {
	// Between is given the name of the host that dials, and of the one that it dials.
	Between func(from, to string) bool
	// HoldRequests keeps back what the first sends, and HoldReplies what the second
	// does. With both, no new connection can be made.
	HoldRequests, HoldReplies bool
	// Delay is added each way.
	Delay time.Duration
	// OnlyOpen spares the connections that are made later.
	OnlyOpen bool
}

// Fault is a Rule in force.
type Fault struct {
	Rule
	network *Network
	caught  []*link
}

// Disturb applies a rule until the fault's End.
func (n *Network) Disturb(r Rule) *Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	f := &Fault{Rule: r, network: n}
	for _, l := range n.links {
		f.catch(l)
	}
	n.faults = append(n.faults, f)
	return f
}

func (f *Fault) cuts(from, to string) bool {
	return f.HoldRequests && f.HoldReplies && !f.OnlyOpen && f.Between(from, to)
}

func (f *Fault) catch(l *link) {
	if f.Between(l.dialler.host.name, l.accepter.host.name) {
		f.caught = append(f.caught, l)
		f.weigh(l, 1)
	}
}

func (f *Fault) weigh(l *link, sign int) {
	for c, held := range map[*conn]bool{l.accepter: f.HoldRequests, l.dialler: f.HoldReplies} {
		if c.delay += time.Duration(sign) * f.Delay; held {
			c.holds += sign
		}
	}
	l.accepter.rouse()
	l.dialler.rouse()
}

// Sever resets the dialling end of each connection on which requests are held, and
// returns their number. They stay on their way, to arrive after their sender has moved on.
func (f *Fault) Sever() (severed int) {
	f.network.mu.Lock()
	defer f.network.mu.Unlock()
	for _, l := range f.caught {
		if queue := l.accepter.queue; len(queue) > 0 && queue[0].bytes != nil {
			l.dialler.abort()
			severed++
		}
	}
	return severed
}

// Ending is what becomes of the connections that a fault has caught.
type Ending int

// The endings.
const (
	// Deliver lets all that was held arrive.
	Deliver Ending = iota
	// DeliverAwaited does so only where the dialling end is still open.
	DeliverAwaited
	// Reset ends the connections, and loses what was on its way.
	Reset
)

// End lifts the fault.
func (f *Fault) End(how Ending) {
	n := f.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range f.caught {
		if f.weigh(l, -1); how == Reset || how == DeliverAwaited && (l.dialler.closed || l.dialler.reset) {
			l.dialler.abort()
			l.accepter.abort()
		}
	}
	f.caught = nil
	n.faults = slices.DeleteFunc(n.faults, func(other *Fault) bool { return other == f })
	n.announce()
}
