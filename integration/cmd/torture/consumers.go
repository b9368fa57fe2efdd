package main

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer"
)

const (
	// One order in stubbornOdds fails until it is stubbornAge old, long enough to be parked.
	stubbornOdds = 300
	stubbornAge  = time.Second
	parkAfter    = 200 * time.Millisecond
)

var errHiccup = errors.New("failed on purpose")

// hiccup fails now and then. Handlers call it after their writes, which must then be undone.
func hiccup(m *consumer.Message) error {
	if rand.IntN(200) == 0 || hash(m.ID())%stubbornOdds == 0 && time.Since(m.Time) < stubbornAge {
		return errHiccup
	}
	return nil
}

func sendOf(m *consumer.Message) string {
	for _, h := range m.Headers {
		if h.Key == sendHeader {
			return string(h.Value)
		}
	}
	return ""
}

// member is a consumer that records what it is given.
type member struct {
	*worker
	*consumer.Consumer

	// mu keeps an assignment from being recorded amid the polls of a run.
	mu sync.Mutex
	// unfinished tells a retry from a first delivery.
	unfinished map[consumer.Partition]map[*consumer.Message]bool
}

func (w *worker) join(strategies ...consumer.Strategy) (*member, error) {
	m := &member{worker: w, unfinished: map[consumer.Partition]map[*consumer.Message]bool{}}
	var err error
	m.Consumer, err = consumer.New(consumer.Config{
		Brokers: w.Brokers, Dialer: w.dialer(), GroupID: string(w.Role), Topics: w.Role.topics(), Strategies: strategies,
		SessionTimeout: memberSession, DrainTimeout: drainTimeout, ParkAfter: parkAfter, Workers: maxConnections,
		OnAssigned: func(assigned []consumer.Partition) {
			m.mu.Lock()
			defer m.mu.Unlock()
			for _, p := range assigned {
				m.unfinished[p] = map[*consumer.Message]bool{}
				w.record(history.Event{Kind: history.Assign, Group: string(w.Role), Topic: p.Topic, Partition: p.Number})
			}
		},
	})
	return m, err
}

func (m *member) note(kind history.Kind, msg *consumer.Message, byKey bool) {
	m.record(history.Event{
		Kind: kind, Group: string(m.Role), Topic: msg.Topic, Partition: msg.Partition, Offset: msg.Offset, Value: sendOf(msg), ByKey: byKey,
	})
}

func partitionOf(m *consumer.Message) consumer.Partition {
	return consumer.Partition{Topic: m.Topic, Number: m.Partition}
}

// witness records the traffic between a member and its store.
type witness struct {
	consumer.Handler
	member *member
}

func (w witness) Handle(ctx context.Context, run []*consumer.Message) []error {
	if err := w.polled(ctx, run); err != nil {
		return slices.Repeat([]error{consumer.RetryAfter(0, err)}, len(run))
	}
	results := w.Handler.Handle(ctx, run)
	for i, msg := range run {
		if results == nil || results[i] == nil {
			w.handled(msg)
		}
	}
	return results
}

func (w witness) Park(ctx context.Context, msg *consumer.Message, cause error) error {
	err := w.Handler.Park(ctx, msg, cause)
	if err == nil {
		w.handled(msg)
	}
	return err
}

// polled refuses a run that has been cancelled, as it may belong to an ownership that is over.
func (w witness) polled(ctx context.Context, run []*consumer.Message) error {
	w.member.mu.Lock()
	defer w.member.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, msg := range run {
		if unfinished := w.member.unfinished[partitionOf(msg)]; !unfinished[msg] {
			unfinished[msg] = true
			w.member.note(history.Poll, msg, true)
		}
	}
	return nil
}

func (w witness) handled(msg *consumer.Message) {
	w.member.mu.Lock()
	defer w.member.mu.Unlock()
	delete(w.member.unfinished[partitionOf(msg)], msg)
	w.member.note(history.Handle, msg, false)
}

func (w *worker) run(ctx context.Context, handler consumer.Handler) error {
	m, err := w.join()
	if err != nil {
		return err
	}
	defer finish(m)
	return m.Run(ctx, witness{handler, m})
}

func (w *worker) bill(ctx context.Context) error {
	db, err := w.Stores.openSQL()
	if err != nil {
		return err
	}
	defer finish(db)
	store, err := insist(ctx, func() (*sqldedup.Store, error) { return w.Stores.store(ctx, db) })
	if err != nil {
		return err
	}
	return w.run(ctx, store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if rand.IntN(10) > 0 {
			tx.Insert(sqldedup.Table{Name: "effects", Columns: []string{"id"}}, m.ID())
		} else if _, err := tx.ExecContext(ctx, "INSERT INTO effects (id) VALUES (?)", m.ID()); err != nil {
			return err
		}
		return hiccup(m)
	}))
}

func (w *worker) mail(ctx context.Context) error {
	client, err := w.Stores.openRedis()
	if err != nil {
		return err
	}
	defer finish(client)
	guard, err := insist(ctx, func() (*redisdedup.Guard, error) { return w.Stores.guard(ctx, client) })
	if err != nil {
		return err
	}
	return w.run(ctx, guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		lease.Queue().RPush(ctx, guard.Key("effects"), m.ID())
		return hiccup(m)
	}))
}

// audit fetches in log order, under an eager strategy, and commits out of order.
func (w *worker) audit(ctx context.Context) error {
	m, err := w.join(consumer.RangeStrategy)
	if err != nil {
		return err
	}
	defer finish(m)
	fetched := make(chan *consumer.Message, 4096)
	var committer sync.WaitGroup
	defer committer.Wait()
	defer close(fetched)
	committer.Go(func() { m.commitShuffled(ctx, fetched) })
	for {
		msg, err := m.Fetch(ctx)
		if err != nil {
			return err
		}
		m.note(history.Poll, msg, false)
		fetched <- msg
	}
}

func (m *member) commitShuffled(ctx context.Context, fetched <-chan *consumer.Message) {
	for first := range fetched {
		pause(ctx, burstInterval)
		held := []*consumer.Message{first}
		for range len(fetched) {
			held = append(held, <-fetched)
		}
		rand.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		for half := range slices.Chunk(held, len(held)/2+1) {
			for _, msg := range half {
				m.note(history.Handle, msg, false)
			}
			if err := m.Commit(ctx, half...); err != nil && ctx.Err() == nil {
				slog.Warn("commit", "error", err)
			}
		}
	}
}

func (w *worker) invoice(ctx context.Context) error {
	p, err := w.producer(w.Name)
	if err != nil {
		return err
	}
	defer finish(p)
	m, err := w.join()
	if err != nil {
		return err
	}
	defer finish(m)
	return m.Transform(ctx, p, func(ctx context.Context, tx *producer.Tx, msg *consumer.Message) error {
		m.note(history.Handle, msg, false)
		return tx.SendAsync(ctx, kafka.Message{Topic: invoicesTopic, Key: msg.Key, Value: []byte(sendOf(msg))}, nil)
	})
}
