package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer"
)

const (
	// sendHeader names a send, since the copies of an order must agree in key and value.
	sendHeader = "send"
	customers  = 4
	// maxInFlight keeps an outage from piling up work.
	maxInFlight = 12
	// A node reads an answer above 64 KiB as it sends it, and a follower stores a batch above 256 KiB in pieces.
	leastBulk, mostBulk = 65 << 10, 560 << 10
)

var errChangedMind = errors.New("the program aborts the transaction")

func sendOf(m kafka.Message) string {
	for _, h := range m.Headers {
		if h.Key == sendHeader {
			return string(h.Value)
		}
	}
	return ""
}

type order struct {
	id, customer string
	padding      int
}

// backlog is a program's own record of its orders, which outlives its crashes.
type backlog struct {
	mu     sync.Mutex
	orders []order
	// sender has, for each order that is not confirmed, the life that is sending it, if any.
	sender map[order]*life
}

// nextOrder returns one that needs sending again, or one that does not, or a new one.
func (l *life) nextOrder() order {
	b := &l.role.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sender == nil {
		b.sender = map[order]*life{}
	}
	for _, o := range b.orders {
		if sender, open := b.sender[o]; open && sender != l {
			b.sender[o] = l
			return o
		}
	}
	if len(b.orders) > 0 && l.dice.percent(8) {
		return oneOf(l.dice, b.orders...)
	}
	o := order{fmt.Sprint(l.role.name, "/", len(b.orders)+1), fmt.Sprint("c", l.dice.IntN(customers)), l.dice.IntN(l.Padding)}
	if l.Bulky > 0 && l.dice.percent(l.Bulky) {
		o.padding = leastBulk + l.dice.IntN(mostBulk-leastBulk)
	}
	b.orders, b.sender[o] = append(b.orders, o), l
	return o
}

func (b *backlog) settle(o order, confirmed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, open := b.sender[o]; confirmed {
		delete(b.sender, o)
	} else if open {
		b.sender[o] = nil
	}
}

func (b *backlog) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.sender) == 0
}

func (l *life) newProducer() (*producer.Producer, error) {
	config := producer.Config{
		Brokers: l.cluster.Addrs(), Dialer: l.dialer, Logger: l.logger(l.name),
		RequestTimeout: l.Patience, CloseTimeout: l.Patience / 4,
		Compression:   oneOf(l.dice, 0, 0, kafka.Snappy),
		MaxBatchBytes: oneOf(l.dice, 0, 1500),
	}
	if l.Bulky > 0 {
		config.Compression, config.MaxBatchBytes = 0, 0
	}
	if l.role.transactional {
		config.TransactionalID, config.TransactionTimeout = l.role.name, 2*l.Patience
	}
	return producer.New(config)
}

// rest waits for the next burst, and reports whether there is to be one.
func (l *life) rest() bool {
	select {
	case <-time.After(l.dice.span(l.Pause/4, l.Pause)):
	case <-l.nextStir():
	case <-l.healed:
	case <-l.ctx.Done():
	}
	return l.ctx.Err() == nil
}

// announce records a send, and returns its message.
func (l *life) announce(o order, txn string, number int) kafka.Message {
	name := fmt.Sprint(l.name, "#", number)
	l.record(history.Event{Kind: history.Send, Topic: orders, Key: o.customer, Value: name, Order: o.id, Txn: txn})
	return producer.WithID(kafka.Message{
		Topic: orders, Key: []byte(o.customer), Value: []byte(o.id + strings.Repeat(".", o.padding)),
		Headers: []kafka.Header{{Key: sendHeader, Value: []byte(name)}},
	}, o.id)
}

func (l *life) result(m kafka.Message, err error) {
	e := history.Event{Kind: history.Ack, Value: sendOf(m), Topic: m.Topic, Partition: m.Partition, Offset: m.Offset}
	if err != nil {
		e = history.Event{Kind: history.Fail, Value: e.Value, Note: err.Error()}
	} else if len(m.Value) >= leastBulk {
		l.bulk.Add(1)
	}
	if errors.Is(err, producer.ErrOutcomeUnknown) {
		e.Kind = history.Doubt
	}
	l.record(e)
}

// hurried sometimes gives a call less time than it may need, while faults last.
func (l *life) hurried() (context.Context, context.CancelFunc) {
	if !l.isHealed() && l.dice.percent(15) {
		return context.WithTimeout(l.ctx, l.dice.span(ms, l.Patience))
	}
	return context.WithCancel(l.ctx)
}

// produce sends bursts of orders, and a last one after the healing, until all are confirmed.
func (l *life) produce() error {
	p, err := l.newProducer()
	if err != nil {
		return err
	}
	defer p.Close() //nolint:errcheck // the callbacks have had each failure
	var inFlight atomic.Int32
	for sends := 0; l.rest(); {
		last := l.isHealed()
		for n := 1 + l.dice.IntN(4); n > 0 && inFlight.Load() < maxInFlight; n-- {
			o := l.nextOrder()
			sends++
			m := l.announce(o, "", sends)
			ctx, cancel := l.hurried()
			done := func(m kafka.Message, err error) {
				cancel()
				l.result(m, err)
				l.role.backlog.settle(o, err == nil && !l.crashed.Load())
				inFlight.Add(-1)
			}
			if inFlight.Add(1); l.dice.percent(10) {
				m.Offset = -1
				done(m, p.Send(ctx, m))
			} else if err := p.SendAsync(ctx, m, done); err != nil {
				done(m, err)
			}
			sleep(l.ctx, oneOf(l.dice, 0, l.Latency, 3*l.Latency))
		}
		if last && p.Flush(l.ctx) == nil && l.role.backlog.empty() {
			return nil
		} else if last {
			sleep(l.ctx, 100*ms)
		}
	}
	return nil
}

// transact is produce with a transaction for each burst.
func (l *life) transact() error {
	p, err := l.newProducer()
	if err != nil {
		return err
	}
	defer p.Close() //nolint:errcheck // Transact has returned each failure
	for sends, number := 0, 1; l.rest(); number++ {
		last, txn := l.isHealed(), fmt.Sprint(l.name, "~", number)
		var sent []order
		ctx, cancel := l.hurried()
		err := p.Transact(ctx, func(tx *producer.Tx) error {
			for range 1 + l.dice.IntN(4) {
				o := l.nextOrder()
				sends, sent = sends+1, append(sent, o)
				if err := tx.SendAsync(ctx, l.announce(o, txn, sends), l.result); err != nil {
					return err
				}
				sleep(ctx, oneOf(l.dice, 0, l.Latency, 20*l.Latency))
			}
			if !last && l.dice.percent(15) {
				return errChangedMind
			}
			l.record(history.Event{Kind: history.Prepare, Txn: txn})
			return nil
		})
		cancel()
		switch {
		case err == nil:
			l.record(history.Event{Kind: history.Commit, Txn: txn})
		case errors.Is(err, producer.ErrOutcomeUnknown):
			l.remark(l.name, txn+": "+err.Error())
		default:
			l.record(history.Event{Kind: history.Abort, Txn: txn, Note: err.Error()})
		}
		for _, o := range sent {
			l.role.backlog.settle(o, err == nil && !l.crashed.Load())
		}
		if errors.Is(err, producer.ErrFenced) || last && err == nil && l.role.backlog.empty() {
			return err
		} else if last {
			sleep(l.ctx, 100*ms)
		}
	}
	return nil
}

// keepStock sets and deletes the keys of a topic that is cleaned.
func (l *life) keepStock() error {
	p, err := l.newProducer()
	if err != nil {
		return err
	}
	for last := false; !last && err == nil && l.rest(); {
		last = l.isHealed()
		for range 3 {
			m := kafka.Message{Topic: stock, Key: fmt.Append(nil, "sku", l.dice.IntN(8))}
			if l.dice.percent(70) {
				m.Value = fmt.Appendf(nil, "%-300d", len(l.stocked))
			}
			l.stocked = append(l.stocked, m)
			err = errors.Join(err, p.SendAsync(l.ctx, m, nil))
		}
		err = errors.Join(err, p.Flush(l.ctx))
	}
	return errors.Join(err, p.Close())
}
