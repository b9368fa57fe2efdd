package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer"
)

// The groups, which use Run, Fetch and Transform.
const (
	billing  = "billing"
	auditing = "auditing"
	shipping = "shipping"
)

var (
	errCrashed = errors.New("the process has crashed")
	errPassing = errors.New("a passing failure of the handler")
)

// consume joins the role's group for as long as use runs.
func (l *life) consume(use func(*consumer.Consumer) error) error {
	config := consumer.Config{
		Brokers: l.cluster.Addrs(), Dialer: l.dialer, Logger: l.logger(l.name), GroupID: l.role.group, Topics: []string{orders},
		SessionTimeout: 2 * l.Patience, DrainTimeout: oneOf(l.dice, 50*ms, l.Patience),
		Workers: oneOf(l.dice, 1, 4), Window: oneOf(l.dice, 0, 3), FetchBytes: oneOf(l.dice, 0, 500),
		OnAssigned: func(partitions []consumer.Partition) {
			for _, p := range partitions {
				l.record(history.Event{Kind: history.Assign, Group: l.role.group, Topic: p.Topic, Partition: p.Number})
			}
		},
		OnRevoked: func(partitions []consumer.Partition) { l.remark(l.name, fmt.Sprint("gives up ", partitions)) },
		OnLost:    func(partitions []consumer.Partition) { l.remark(l.name, fmt.Sprint("has lost ", partitions)) },
	}
	if l.Static && !l.role.guest {
		config.InstanceID = l.role.name
	}
	if l.Eager {
		config.Strategies = []consumer.Strategy{consumer.RangeStrategy}
	}
	c, err := consumer.New(config)
	if err != nil {
		return err
	}
	defer c.Close() //nolint:errcheck // no broker may be there to take the last commit
	l.member.Store(c)
	return use(c)
}

func (l *life) saw(kind history.Kind, m *consumer.Message) {
	l.record(history.Event{
		Kind: kind, Group: l.role.group, Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Value: sendOf(m.Message), ByKey: l.role.group == billing,
	})
}

// labour takes a time that depends on the message, and now and then fails its first
// attempt. No fault may count as one, or MaxAttempts would give up a sound message.
func (l *life) labour(ctx context.Context, m *consumer.Message) error {
	d := newDice(l.Seed, uint64(crc32.ChecksumIEEE([]byte(l.name+sendOf(m.Message)))))
	sleep(ctx, oneOf(d, 0, 0, d.span(ms, 30*ms), d.span(ms, 300*ms)))
	attempts := 1
	if d.percent(3) {
		attempts++
	}
	switch {
	case l.crashed.Load():
		return errCrashed
	case m.Attempt() < attempts:
		return errPassing
	case m.Attempt() > attempts:
		l.check(fmt.Errorf("%s counts attempt %d at %s, for no fault of its own", l.name, m.Attempt(), sendOf(m.Message)))
	}
	return ctx.Err()
}

func (l *life) bill() error {
	return l.consume(func(c *consumer.Consumer) error { return c.Run(l.ctx, l.ledger.handler(l)) })
}

// audit commits each message by hand, and does not wait for one commit before the next fetch.
func (l *life) audit() error {
	return l.consume(func(c *consumer.Consumer) error {
		var commits sync.WaitGroup
		defer commits.Wait()
		for {
			m, err := c.Fetch(l.ctx)
			if err != nil {
				return err
			}
			l.saw(history.Poll, m)
			commits.Go(func() {
				_ = l.labour(l.ctx, m) // only for its time
				l.role.thaw()
				l.saw(history.Handle, m)
				if err := c.Commit(l.ctx, m); err != nil {
					l.remark(l.name, "commit: "+err.Error())
				}
			})
		}
	})
}

// ship turns each message into one shipment. How a transaction ends is not seen
// from here, so each is recorded as in doubt, and the final log has to tell.
func (l *life) ship() error {
	p, err := l.newProducer()
	if err != nil {
		return err
	}
	defer p.Close() //nolint:errcheck // Transform has returned each failure
	var sends int
	return l.consume(func(c *consumer.Consumer) error {
		return c.Transform(l.ctx, p, func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
			l.saw(history.Handle, m)
			if err := l.labour(ctx, m); err != nil {
				return err
			}
			l.role.thaw()
			sends++
			name := fmt.Sprint(l.name, "#", sends)
			l.record(history.Event{Kind: history.Send, Topic: shipments, Key: string(m.Key), Value: name, Note: "for " + sendOf(m.Message)})
			return tx.SendAsync(ctx, kafka.Message{
				Topic: shipments, Key: m.Key, Value: []byte(sendOf(m.Message)), Headers: []kafka.Header{{Key: sendHeader, Value: []byte(name)}},
			}, nil)
		})
	})
}

// observe records each move of the offsets that are committed outside transactions.
func (l *life) observe() error {
	client, err := cluster.New(l.cluster.Addrs(), l.dialer)
	if err != nil {
		return err
	}
	defer client.Close()
	var watchers sync.WaitGroup
	for group, members := range map[string]int{billing: l.Billers, auditing: l.Auditors} {
		if members > 0 {
			watchers.Go(func() {
				for known := map[int32]int64{}; l.ctx.Err() == nil; sleep(l.ctx, 100*ms) {
					l.watch(client, group, known)
					client.Rotate()
				}
			})
		}
	}
	watchers.Wait()
	return nil
}

// watch returns at the first failure.
func (l *life) watch(client *cluster.Client, group string, known map[int32]int64) {
	node, err := client.Coordinator(l.ctx, group)
	if err != nil {
		return
	}
	conn, err := client.Dial(l.ctx, node)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(l.ctx, conn.Close)()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.Topics = group, []kmsg.OffsetFetchRequestTopic{{Topic: orders, Partitions: []int32{0, 1, 2}[:l.Partitions]}}
	for {
		ctx, cancel := context.WithTimeout(l.ctx, time.Second)
		resp, err := req.RequestWith(ctx, conn)
		if cancel(); err != nil || resp.ErrorCode != 0 {
			return
		}
		for _, p := range resp.Topics[0].Partitions {
			if last, ok := known[p.Partition]; p.ErrorCode == 0 && (!ok || last != p.Offset) {
				known[p.Partition] = p.Offset
				l.record(history.Event{Kind: history.Position, Group: group, Topic: orders, Partition: int(p.Partition), Offset: p.Offset})
			}
		}
		sleep(l.ctx, 250*ms)
	}
}
