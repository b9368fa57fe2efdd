package main

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/history"
)

// readLogs adds the topics' committed messages and their replicas to the history.
// The invoices are effects, since nobody records their sends.
func (r *rig) readLogs(ctx context.Context, topics ...string) error {
	var ends offsets
	err := r.await(ctx, func(ctx context.Context) (err error) {
		if ends, err = r.observer.list(ctx, latest, readCommitted, topics...); err != nil {
			return err
		}
		all, err := r.observer.list(ctx, latest, readUncommitted, topics...)
		if err == nil && !maps.Equal(ends, all) {
			err = fmt.Errorf("a transaction is open: the stable offsets are %v, and the ends %v", ends, all)
		}
		return errors.Join(err, r.observer.inSync(ctx))
	})
	if err != nil {
		return err
	}
	err = r.observer.read(ctx, ends, func(rec *kgo.Record) {
		if rec.Topic == invoicesTopic {
			r.record(history.Event{Kind: history.Effect, Group: string(invoicer), Value: string(rec.Value)})
			return
		}
		e := history.Event{Kind: history.Stored, Topic: rec.Topic, Partition: int(rec.Partition), Offset: rec.Offset}
		if i := slices.IndexFunc(rec.Headers, func(h kgo.RecordHeader) bool { return h.Key == sendHeader }); i >= 0 {
			e.Value = string(rec.Headers[i].Value)
		}
		r.record(e)
	})
	if err != nil {
		return err
	}
	// The nodes stop first, so that their files stand still.
	if err := each(r.brokers(), terminate); err != nil {
		return err
	}
	for p, end := range ends {
		for _, node := range r.brokers() {
			if err := r.readReplica(node.spec, p, end); err != nil {
				return err
			}
		}
	}
	return nil
}

// read gives each committed message before ends to visit.
func (o *observer) read(ctx context.Context, ends offsets, visit func(*kgo.Record)) error {
	unread, starts := offsets{}, map[string]map[int32]kgo.Offset{}
	for p, end := range ends {
		if starts[p.topic] == nil {
			starts[p.topic] = map[int32]kgo.Offset{}
		}
		if starts[p.topic][p.number] = kgo.NewOffset().At(0); end > 0 {
			unread[p] = end
		}
	}
	client, err := kgo.NewClient(slices.Concat(o.options, []kgo.Opt{
		kgo.ConsumePartitions(starts), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(200 * time.Millisecond),
	})...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		bounded, cancel := context.WithTimeout(ctx, patience)
		fetches := client.PollFetches(bounded)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read back up to %v: %w", unread, err)
		}
		for rec := range fetches.RecordsAll() {
			if !rec.Attrs.IsControl() {
				visit(rec)
			}
			if p := (topicPartition{rec.Topic, rec.Partition}); rec.Offset+1 >= ends[p] {
				delete(unread, p)
			}
		}
	}
	return nil
}

// readReplica records a digest of each batch in a node's files.
func (r *rig) readReplica(node spec, p topicPartition, watermark int64) error {
	const fileHeader, batchHeader = 12, 12
	e := history.Event{Kind: history.Watermark, Client: node.Name, Topic: p.topic, Partition: int(p.number), Offset: watermark}
	r.record(e)
	segments, err := fs.Glob(os.DirFS(r.dir), fmt.Sprintf("data/node-%d/topics/%s-%d.*/*.log", node.Node, p.topic, p.number))
	if err != nil {
		return err
	}
	e.Kind = history.Replica
	for _, name := range segments {
		data, err := os.ReadFile(filepath.Join(r.dir, name))
		if err != nil {
			return err
		}
		for data = data[min(fileHeader, len(data)):]; len(data) >= batchHeader; {
			size := batchHeader + int(binary.BigEndian.Uint32(data[8:]))
			if size == batchHeader || size > len(data) {
				break // room that was set aside, or a torn tail
			}
			e.Offset, e.Value = int64(binary.BigEndian.Uint64(data)), fmt.Sprintf("%x", crc64.Checksum(data[:size], crc64.MakeTable(crc64.ECMA)))
			r.record(e)
			data = data[size:]
		}
	}
	return nil
}

// readLedgers adds the stores' effects to the history, and what is expected of each group.
func (r *rig) readLedgers(ctx context.Context) error {
	for _, group := range r.groups() {
		for _, topic := range group.topics() {
			e := history.Event{Kind: history.ExpectReads, Group: string(group), Topic: topic}
			r.record(e)
			if e.Kind = history.ExpectOrders; group == invoicer {
				e.Kind = history.ExpectValues
			}
			if group != auditor {
				r.record(e)
			}
		}
	}
	effect := func(ledger role, order string) {
		r.record(history.Event{Kind: history.Effect, Group: string(ledger), Order: order})
	}
	if err := readEffects(ctx, r.ledgers.db, func(order string) { effect(billing, order) }); err != nil || r.redis == "" {
		return err
	}
	const page = 10_000
	for from := int64(0); ; from += page {
		orders, err := r.ledgers.redis.LRange(ctx, r.ledgers.guard.Key("effects"), from, from+page-1).Result()
		if err != nil || len(orders) == 0 {
			return err
		}
		for _, order := range orders {
			effect(mailer, order)
		}
	}
}

func readEffects(ctx context.Context, db *sql.DB, visit func(order string)) error {
	rows, err := db.QueryContext(ctx, "SELECT id FROM effects ORDER BY seq")
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		var order string
		if err = rows.Scan(&order); err == nil {
			visit(order)
		}
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// check runs the checker, and demands at least one event of each needed kind.
func (r *rig) check(needed ...history.Kind) error {
	report, err := history.CheckFile(filepath.Join(r.dir, historyFile))
	if err != nil {
		return err
	}
	n, anomalies := report.Events, 0
	for _, count := range report.Anomalies {
		anomalies += count
	}
	r.counts = append(r.counts,
		fmt.Sprintf("sends: %d (acknowledged %d, refused %d, in doubt %d); transactions: %d committed, %d aborted",
			n[history.Send], n[history.Ack], n[history.Fail], n[history.Doubt], n[history.Commit], n[history.Abort]),
		fmt.Sprintf("stored: %d; handled: %d; assignments: %d; committed offsets seen: %d; effects: %d; replica batches: %d",
			n[history.Stored], n[history.Handle], n[history.Assign], n[history.Position], n[history.Effect], n[history.Replica]),
		fmt.Sprintf("anomalies: %d", anomalies))
	problems := []error{report.Err()}
	for _, kind := range needed {
		if n[kind] == 0 {
			problems = append(problems, fmt.Errorf("the run proves nothing: its history has no event of the kind %q", kind))
		}
	}
	if r.faults.total == 0 {
		problems = append(problems, errors.New("the run proves nothing: no fault happened"))
	}
	return errors.Join(problems...)
}
