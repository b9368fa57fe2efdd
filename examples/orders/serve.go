package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/onceward/onceward/internal/console"
)

const (
	consoleInterval = 500 * time.Millisecond
	// suspectAfter is how long an order may stand still before the shop asks whether it is still on its way at all.
	suspectAfter = 500 * time.Millisecond
)

// stayOpen sends the orders, and serves until ctx ends. Then it takes no more, and
// returns nil once all that it accepted has been handled. Only the buttons cause faults.
func (s *shop) stayOpen(ctx context.Context, listener net.Listener, book *book, orders []entry) error {
	if err := s.db.addIndexes(ctx); err != nil {
		return fmt.Errorf("%s: %w", s.db.label, err)
	}
	cluster, err := console.New(console.Config{Brokers: s.brokers, Interval: consoleInterval, Logger: s.logger})
	if err != nil {
		return err
	}
	rounds := plan(orders, false)
	s.tickets = newTickets(rounds)
	s.site = newSite(s, book, ctx.Done())
	s.announce(listener)

	closing := ctx.Done()
	work := func(ctx context.Context) error {
		if err := s.sendAll(ctx, rounds); err != nil {
			return err
		}
		s.site.lookForLosses(ctx)
		if err := s.site.desk.awaitClosed(ctx); err != nil {
			return err
		}
		return s.awaitDrained(ctx)
	}
	closeUp := func(ctx context.Context) error {
		select {
		case <-closing:
		case <-ctx.Done():
			return nil
		}
		s.site.desk.close()
		fmt.Fprintln(s.stderr, "\nClosing: finishing the accepted orders, then the audit. Another Ctrl-C does not wait.")
		return s.failOnStall(ctx, func() string { return "accepted orders still on their way" })
	}
	return s.trade(context.WithoutCancel(ctx), work, closeUp, s.site.ledger.run, s.site.buttons.run,
		func(ctx context.Context) error { cluster.Run(ctx); return nil },
		func(ctx context.Context) error { return console.Serve(ctx, listener, s.site.routes(cluster), s.serve) })
}

// lookForLosses returns when the desk closes or ctx ends. No handler sees an order that was lost
// on its way, so the ledger would wait for it for ever. Once the outbox and the topics have drained, it need not.
func (s *site) lookForLosses(ctx context.Context) {
	for pause(ctx, redrawEvery) && !isClosed(s.desk.closed) {
		if !s.ledger.latest.Load().stuckFor(suspectAfter) {
			continue
		}
		// After an error the order is still stuck, which the page shows, and the next turn asks again.
		if accepted := len(s.book.all()); s.shop.awaitDrained(ctx) == nil {
			s.ledger.drained.Store(int64(accepted))
		}
	}
}

func (s *shop) announce(listener net.Listener) {
	addr := *listener.Addr().(*net.TCPAddr)
	if !console.OnLoopback(listener) {
		fmt.Fprintf(s.stderr, "Warning: the shop has no login, and whoever reaches %v can place orders and press its buttons.\n", &addr)
	}
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	fmt.Fprintf(s.stderr, "The shop is open at http://%v/ (Ctrl-C closes it, and audits the books)\n", &addr)
}
