package main

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
)

const (
	accounts = 1000

	insertPayment = "INSERT INTO payments (id, account, cents) VALUES (?,?,?)"
	updateAccount = "UPDATE accounts SET cents = cents + ? WHERE id = ?"
	paymentWork   = "an insert and an update per message, by ExecContext"
)

type payment struct {
	Account int64 `json:"account"`
	Cents   int64 `json:"cents"`
}

func ordersPlain(ctx context.Context, r *rig) (contest, error) {
	c, err := r.paymentContest(ctx, accounts, 0, 64, 16, 32, 128, 256)
	c.work, c.size = paymentWork+", 1,000 accounts", r.sized(7500)
	return c, err
}

func ordersSlow(ctx context.Context, r *rig) (contest, error) {
	c, err := r.paymentContest(ctx, accounts, 5*time.Millisecond, 128, 64, 256, 512)
	c.work, c.size = "a wait of 5 ms, then "+paymentWork+", 1,000 accounts", r.sized(7500)
	return c, err
}

func ordersHotKey(ctx context.Context, r *rig) (contest, error) {
	c, err := r.paymentContest(ctx, 1, 0, 1)
	c.work, c.size = paymentWork+", all on one key", r.sized(2000)
	return c, err
}

func (r *rig) paymentContest(ctx context.Context, keys int64, wait time.Duration, workers ...int) (contest, error) {
	ours, peer, store, err := r.newLedgers(ctx, paymentBooks(keys))
	if err != nil {
		return contest{}, err
	}
	pay := store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		var p payment
		if err := json.Unmarshal(m.Value, &p); err != nil {
			return err
		}
		time.Sleep(wait)
		if _, err := tx.ExecContext(ctx, insertPayment, m.ID(), p.Account, p.Cents); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, updateAccount, p.Cents, p.Account)
		return err
	})
	writes := func(id string, value []byte) ([]statement, error) {
		var p payment
		err := json.Unmarshal(value, &p)
		return []statement{{insertPayment, []driver.Value{id, p.Account, p.Cents}}, {updateAccount, []driver.Value{p.Cents, p.Account}}}, err
	}
	return contest{ours: ours.trial(byConsumer(pay)), peer: peer.byTransactions(effect{wait, writes}, workers...)}, nil
}

// paymentBooks has no unique id among its payments, which would hide one that was doubled.
func paymentBooks(keys int64) books {
	return books{
		schema: []string{
			"CREATE TABLE payments (seq BIGINT AUTO_INCREMENT PRIMARY KEY, id BINARY(32) NOT NULL, account INT NOT NULL, cents BIGINT NOT NULL)",
			"CREATE TABLE accounts (id INT PRIMARY KEY, cents BIGINT NOT NULL)",
			fmt.Sprintf("INSERT INTO accounts WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < %d) SELECT id, 0 FROM n", accounts-1),
		},
		reset:   []string{"TRUNCATE payments", "UPDATE accounts SET cents = 0"},
		backlog: func(n int) ([]message, map[string]tally) { return paymentBacklog(n, keys) },
	}
}

// paymentBacklog has ids of 32 random hexadecimal digits, and is the same in all else every time.
func paymentBacklog(n int, keys int64) ([]message, map[string]tally) {
	random := rand.New(rand.NewPCG(2, 2))
	messages, cents, balances := make([]message, n), tally{}, tally{}
	for i := range messages {
		account, amount := random.Int64N(keys), 1+random.Int64N(10_000)
		m := message{
			id: fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()), key: strconv.FormatInt(account, 10),
			value: fmt.Appendf(nil, `{"account":%d,"cents":%d}`, account, amount),
		}
		messages[i], cents[m.id] = m, amount
		balances[m.key] += amount
	}
	return messages, map[string]tally{"SELECT id, cents FROM payments": cents, "SELECT id, cents FROM accounts": balances}
}
