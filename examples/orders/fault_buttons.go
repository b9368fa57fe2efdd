package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// downtime is how long a killed leader stays dead, so that a visitor can see it.
const downtime = 3 * time.Second

// fault names a button.
type fault string

const (
	killLeader    fault = "kill-leader"
	dropAck       fault = "drop-ack"
	crashConsumer fault = "crash-consumer"
	crashMailer   fault = "crash-mailer"
)

var allFaults = []fault{killLeader, dropAck, crashConsumer, crashMailer}

// buttons cause faults on request. A press only sets one up; it is counted where it happens.
type buttons struct {
	shop    *shop
	book    *book
	closing <-chan struct{}

	pressing sync.Mutex
	kills    chan struct{}
	killing  atomic.Pointer[string] // how far the kill has come, if there is one
	dropsDue atomic.Int64           // since the start
}

// buttonState says why a button cannot be pressed, if it cannot.
type buttonState struct {
	// Off holds for the rest of the run, and Busy until the last press has had its effect.
	Off  string `json:"off"`
	Busy string `json:"busy"`
}

func newButtons(s *shop, book *book, closing <-chan struct{}) *buttons {
	return &buttons{shop: s, book: book, closing: closing, kills: make(chan struct{}, 1)}
}

func (b *buttons) state(f fault) buttonState {
	s, killing := b.shop, b.killing.Load()
	switch {
	case !s.chaos:
		return buttonState{Off: "Turned off by --chaos=false."}
	case s.embedded == nil && (f == killLeader || f == dropAck):
		return buttonState{Off: "Needs the embedded brokers, and --brokers was given."}
	case isClosed(b.closing):
		return buttonState{Off: "The shop is closing."}
	case f == killLeader && killing != nil:
		return buttonState{Busy: *killing}
	case f == dropAck && s.embedded.Stats().DroppedAcks < b.dropsDue.Load(),
		f == crashConsumer && s.faults.consumers.due.Load(),
		f == crashMailer && s.faults.mailers.due.Load():
		return buttonState{Busy: "Waiting for the next order."}
	}
	return buttonState{}
}

func (b *buttons) press(w http.ResponseWriter, r *http.Request) {
	f := fault(r.PathValue("name"))
	if !slices.Contains(allFaults, f) {
		refuse(w, http.StatusNotFound, fmt.Sprintf("there is no such fault; there are %v", allFaults))
		return
	}
	b.pressing.Lock()
	defer b.pressing.Unlock()
	if state := b.state(f); state != (buttonState{}) {
		refuse(w, http.StatusConflict, state.Off+state.Busy)
		return
	}
	switch f {
	case killLeader:
		b.killing.Store(new("Looking for the leader."))
		b.kills <- struct{}{}
	case dropAck:
		b.dropsDue.Add(1)
		b.shop.embedded.DropAcks(1)
	case crashConsumer:
		b.shop.faults.consumers.due.Store(true)
	case crashMailer:
		b.shop.faults.mailers.due.Store(true)
	}
	w.WriteHeader(http.StatusAccepted)
}

// run carries out the kills, one at a time, until ctx ends.
func (b *buttons) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-b.kills:
		}
		if err := b.kill(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		b.killing.Store(nil)
	}
}

// kill strikes the leader of the latest order's partition, and returns once that node has caught up again.
func (b *buttons) kill(ctx context.Context) error {
	s, partition := b.shop, 0
	if orders := b.book.all(); len(orders) > 0 {
		partition = partitionOf(orders[len(orders)-1])
	}
	victim, err := s.embedded.Leader(ctx, s.db.topic, partition)
	if err != nil {
		return err
	}
	s.embedded.Kill(victim)
	s.faults.kills.Add(1)
	back := time.After(downtime)
	b.killing.Store(new(fmt.Sprintf("Node %d is dead. Electing a leader.", victim)))
	successor, err := s.embedded.Leader(ctx, s.db.topic, partition)
	if err != nil {
		return err
	}
	b.killing.Store(new(fmt.Sprintf("Node %d is dead. Node %d took over.", victim, successor)))
	select {
	case <-back:
	case <-b.closing:
	case <-ctx.Done():
	}
	b.killing.Store(new(fmt.Sprintf("Node %d is back, and catching up.", victim)))
	return s.revive(ctx, victim)
}
