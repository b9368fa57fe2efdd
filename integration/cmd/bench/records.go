package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	recordBytes = 256
	keyBytes    = 2
	keyCount    = 1024
	// primers is how many records without a value open a client's connections to all partitions.
	primers = 64
)

var errWrongWork = errors.New("work was lost, doubled or out of order")

// blankRecord returns room for stamp, filled so that it does not compress.
func blankRecord() (key, value []byte) {
	room := make([]byte, keyBytes+recordBytes)
	for at := keyBytes; at < len(room); at += 8 {
		binary.BigEndian.PutUint64(room[at:], rand.Uint64())
	}
	return room[:keyBytes:keyBytes], room[keyBytes:]
}

// stamp makes key and value those of record number n.
func stamp(key, value []byte, n int) {
	binary.BigEndian.PutUint16(key, uint16(n%keyCount))
	binary.BigEndian.PutUint64(value, uint64(n))
}

func primerKey(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }

// audit follows the records numbered from 0: each must come once, and those of a key in order.
type audit struct {
	ofKey          [keyCount]uint64
	count, primers int
}

func (a *audit) see(value []byte) error {
	if len(value) == 0 {
		a.primers++
		return nil
	}
	if len(value) != recordBytes {
		return fmt.Errorf("%w: a record has %d bytes", errWrongWork, len(value))
	}
	n := binary.BigEndian.Uint64(value)
	key := n % keyCount
	if due := a.ofKey[key]*keyCount + key; n != due {
		return fmt.Errorf("%w: record %d came where %d was due", errWrongWork, n, due)
	}
	a.ofKey[key]++
	a.count++
	return nil
}

// complete fails unless exactly the first n records have come.
func (a *audit) complete(n int) error {
	for key, got := range a.ofKey {
		if want := (n + keyCount - 1 - key) / keyCount; int(got) != want {
			return fmt.Errorf("%w: %d records of %d came, and of key %d, %d of %d", errWrongWork, a.count, n, key, got, want)
		}
	}
	return nil
}

// readUntil polls until total records have come, primers included.
func (a *audit) readUntil(ctx context.Context, reader *kgo.Client, total int) error {
	for a.count+a.primers < total {
		if err := a.seeAll(reader.PollFetches(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (a *audit) seeAll(fetches kgo.Fetches) error {
	for records := fetches.RecordIter(); !records.Done(); {
		record := records.Next()
		if err := a.see(record.Value); err != nil {
			return err
		}
		record.Recycle()
	}
	return fetches.Err()
}

// checkRecords reads the whole topic back, and fails unless it holds the first n records.
func (t topic) checkRecords(ctx context.Context, n int) error {
	total, err := t.length(ctx)
	if err != nil {
		return err
	}
	reader, err := franz(t.addrs, kgo.ConsumeTopics(t.name))
	if err != nil {
		return err
	}
	defer reader.Close()
	var a audit
	if err := a.readUntil(ctx, reader, total); err != nil {
		return err
	}
	return a.complete(n)
}
