package outboxcontract

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/sqlcontract"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

const (
	accounts = 40 // enough for every relay's buckets to have some
	writers  = 4
	// batchBytes is the relays' limit, which only the message that jams a key exceeds.
	batchBytes = 16 << 10
)

// Torture has writers change accounts and announce each new version, while three
// relays meet each kind of fault rounds times, in a random order. Each time one
// account's rows go to the shelf and come back. Every version that committed must
// then be in the topic under one id, in order, and no other.
func Torture(t *testing.T, d Database, rounds int) {
	seed := sqlcontract.Seed(t)
	f := New(t, d)
	f.nodes = 3
	f.Exec("CREATE TABLE accounts (id INT PRIMARY KEY, version INT NOT NULL)")
	for id := range accounts {
		f.Exec(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0)", id))
	}
	run := &torture{Fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
	for range 3 {
		run.relays = append(run.relays, run.startRelay())
	}

	writing, stopWriting := context.WithCancel(f.Ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stopWriting()
	for i := range writers {
		tasks.Go(func() { run.write(writing, rand.New(rand.NewPCG(seed, uint64(i+1)))) })
	}
	faults := []func(int){run.restartRelay, run.cutDatabase, run.cutDeletes, run.stall, run.refuseBatches, run.dropAcks, run.killBroker}
	for range rounds {
		free, freeAt := run.jam(), 1+run.random.IntN(len(faults)-1)
		for n, i := range run.random.Perm(len(faults)) {
			if n == freeAt {
				free()
			}
			victim := run.random.IntN(len(run.relays))
			faults[i](victim)
		}
	}
	stopWriting()
	tasks.Wait()
	f.AwaitBacklog(0)

	want, total := History{}, 0
	for id := range accounts {
		var version int
		f.Must(f.DB.QueryRowContext(f.Ctx, fmt.Sprint("SELECT version FROM accounts WHERE id = ", id)).Scan(&version))
		for v := range version {
			want[accountKey(id)] = append(want[accountKey(id)], fmt.Sprint(v+1))
		}
		total += version
	}
	f.Must(f.Cluster().Settle(f.Ctx))
	t.Logf("%d changes, %d copies, %d deadlocks", total, f.Expect(Topic, want), run.contended.Load())
}

type torture struct {
	*Fixture
	random    *rand.Rand
	relays    []*Relay
	contended atomic.Int64
}

func accountKey(id int) string { return fmt.Sprint("account-", id) }

func (r *torture) startRelay() *Relay {
	return r.NewRelay(outbox.Config{LeaseTime: ShortLease}, producer.Config{MaxBatchBytes: batchBytes}).Start()
}

func (r *torture) write(ctx context.Context, random *rand.Rand) {
	for ctx.Err() == nil {
		if err := r.change(random); err != nil && r.Contended(err) {
			r.contended.Add(1)
		} else if err != nil {
			r.Errorf("writer: %v", err)
			return
		}
	}
}

// change raises the versions of some accounts, and one time in five rolls back.
func (r *torture) change(random *rand.Rand) error {
	tx, err := r.DB.BeginTx(r.Ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for id := random.IntN(accounts); id < accounts; id += 1 + random.IntN(accounts) {
		var version string
		if _, err := tx.ExecContext(r.Ctx, fmt.Sprint("UPDATE accounts SET version = version + 1 WHERE id = ", id)); err != nil {
			return err
		}
		err := tx.QueryRowContext(r.Ctx, fmt.Sprint("SELECT version FROM accounts WHERE id = ", id)).Scan(&version)
		if err := errors.Join(err, outbox.Enqueue(r.Ctx, tx, Message(accountKey(id), version))); err != nil {
			return err
		}
	}
	if random.IntN(5) == 0 {
		return nil
	}
	return tx.Commit()
}

// jam puts many changes of one account behind a message that cannot be sent. free
// waits until some are on the shelf, and gives that message up.
func (r *torture) jam() (free func()) {
	id := r.random.IntN(accounts)
	seq, err := r.tryJam(id)
	for err != nil && r.Contended(err) {
		seq, err = r.tryJam(id)
	}
	r.Must(err)
	return func() {
		r.Await("rows are moved to the shelf", func() bool { return r.count(fmt.Sprint("onceward_outbox_shelf WHERE seq = ", seq)) > 0 })
		for _, table := range []string{"onceward_outbox", "onceward_outbox_shelf"} {
			r.Exec(fmt.Sprintf("DELETE FROM %s WHERE seq = %d", table, seq))
		}
	}
}

func (r *torture) tryJam(id int) (seq int64, err error) {
	tx, err := r.DB.BeginTx(r.Ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(r.Ctx, fmt.Sprintf("UPDATE accounts SET version = version + %d WHERE id = %d", manyRows, id)); err != nil {
		return 0, err
	}
	var version int
	if err := tx.QueryRowContext(r.Ctx, fmt.Sprint("SELECT version FROM accounts WHERE id = ", id)).Scan(&version); err != nil {
		return 0, err
	}
	msgs := []kafka.Message{Message(accountKey(id), strings.Repeat("x", batchBytes))}
	for v := version - manyRows; v < version; v++ {
		msgs = append(msgs, Message(accountKey(id), fmt.Sprint(v+1)))
	}
	if err := outbox.Enqueue(r.Ctx, tx, msgs...); err != nil {
		return 0, err
	}
	if err := tx.QueryRowContext(r.Ctx, fmt.Sprint("SELECT max(seq) FROM onceward_outbox WHERE size > ", batchBytes)).Scan(&seq); err != nil {
		return 0, err
	}
	return seq, tx.Commit()
}

// provoke waits until a fault has struck the victim. It may have stepped aside
// after an earlier one, so the others are stopped meanwhile if it holds no bucket.
func (r *torture) provoke(victim int, what string, struck func() bool) {
	r.Helper()
	var stopped []int
	r.Await(what, func() bool {
		if stopped == nil && r.relays[victim].Stats().Buckets == 0 {
			for i, other := range r.relays {
				if i != victim {
					other.Stop()
					stopped = append(stopped, i)
				}
			}
		}
		return struck()
	})
	for _, i := range stopped {
		r.relays[i] = r.startRelay()
	}
}

func (r *torture) awaitTakeover(victim int) {
	r.Helper()
	r.Await("the others hold every bucket", func() bool {
		held := 0
		for i, other := range r.relays {
			if i != victim {
				held += other.Stats().Buckets
			}
		}
		return held == 64
	})
}

func (r *torture) restartRelay(victim int) {
	r.relays[victim].Stop()
	r.relays[victim] = r.startRelay()
}

func (r *torture) cutDatabase(victim int) {
	link := r.relays[victim].SQL
	refused := link.Refused()
	link.Cut("")
	defer link.Mend()
	r.Await("a statement fails", func() bool { return link.Refused() > refused })
	r.awaitTakeover(victim)
}

// cutDeletes is a crash between a send and its delete.
func (r *torture) cutDeletes(victim int) {
	link := r.relays[victim].SQL
	refused := link.Refused()
	link.Cut(deleteRows)
	r.provoke(victim, "a delete fails", func() bool { return link.Refused() > refused })
	r.cutDatabase(victim)
}

func (r *torture) stall(victim int) {
	cable := r.relays[victim].Cable
	held := cable.Held.Load()
	defer cable.Hold("account-")()
	r.provoke(victim, "a send is held", func() bool { return cable.Held.Load() > held })
	r.awaitTakeover(victim)
}

func (r *torture) refuseBatches(victim int) {
	cable := r.relays[victim].Cable
	spoilt := cable.Spoilt.Load()
	cable.Spoil("account-")
	defer cable.Spoil("")
	r.provoke(victim, "batches are refused", func() bool { return cable.Spoilt.Load() > spoilt+2 })
}

func (r *torture) dropAcks(int) {
	dropped := r.Cluster().Stats().DroppedAcks
	r.Cluster().DropAcks(3)
	r.Await("acknowledgements are lost", func() bool { return r.Cluster().Stats().DroppedAcks >= dropped+3 })
}

func (r *torture) killBroker(int) {
	partition := r.random.IntN(partitions)
	leader, err := r.Cluster().Leader(r.Ctx, Topic, partition)
	r.Must(err)
	r.Cluster().Kill(leader)
	_, err = r.Cluster().Leader(r.Ctx, Topic, partition)
	r.Must(errors.Join(err, r.Cluster().Restart(), r.Cluster().Settle(r.Ctx)))
}
