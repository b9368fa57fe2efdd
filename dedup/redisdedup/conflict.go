package redisdedup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/internal/telemetry"
)

const (
	// MaxKeptBytes is the most bytes of key, value and headers together that are
	// kept of a conflict. A larger one is kept without them. A later version may raise it.
	MaxKeptBytes = 1 << 20

	conflictPage = 32
)

// keptConflict is a dedup.Conflict as JSON. What may hold any bytes is not a
// string, which JSON would force into UTF-8.
type keptConflict struct {
	Scope     []byte      `json:"scope"`
	ID        []byte      `json:"id"`
	Partition int         `json:"partition"`
	Offset    int64       `json:"offset"`
	Time      int64       `json:"time"`
	Key       []byte      `json:"key"`
	Value     []byte      `json:"value"`
	Headers   [][2][]byte `json:"headers"`
	Omitted   bool        `json:"omitted"`
}

func encodeConflict(c dedup.Conflict) ([]byte, error) {
	m := &c.Message
	k := keptConflict{
		Scope: []byte(m.Topic), ID: []byte(c.ID), Partition: m.Partition, Offset: m.Offset, Time: millis(m),
		Key: m.Key, Value: m.Value,
	}
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		k.Headers = append(k.Headers, [2][]byte{[]byte(h.Key), h.Value})
		// An empty header takes room too.
		size += max(len(h.Key)+len(h.Value), 1)
	}
	if k.Omitted = c.Omitted || size > MaxKeptBytes; k.Omitted {
		k.Key, k.Value, k.Headers = nil, nil, nil
	}
	return json.Marshal(k)
}

// decodeConflict takes SeenAt from the entry's id, by which Dismiss finds it again.
func decodeConflict(entry redis.XMessage) (dedup.Conflict, error) {
	var k keptConflict
	stored, _ := entry.Values["conflict"].(string)
	digits, _, _ := strings.Cut(entry.ID, "-")
	seenAt, err := strconv.ParseInt(digits, 10, 64)
	if err := errors.Join(err, json.Unmarshal([]byte(stored), &k)); err != nil {
		return dedup.Conflict{}, fmt.Errorf("entry %s: %w", entry.ID, err)
	}
	m := kafka.Message{Topic: string(k.Scope), Partition: k.Partition, Offset: k.Offset, Key: k.Key, Value: k.Value}
	if k.Time != 0 {
		m.Time = time.UnixMilli(k.Time)
	}
	for _, h := range k.Headers {
		m.Headers = append(m.Headers, kafka.Header{Key: string(h[0]), Value: h[1]})
	}
	return dedup.Conflict{ID: string(k.ID), Message: m, Omitted: k.Omitted, SeenAt: time.UnixMilli(seenAt)}, nil
}

func (g *Guard) keepConflict(ctx context.Context, d *delivery) error {
	m := d.message
	kept, err := encodeConflict(dedup.Conflict{ID: d.id, Message: *m})
	if err != nil {
		return err
	}
	digest := dedup.FingerprintOf([]byte(m.Topic), []byte(d.id), d.fingerprint[:])
	ofID, most := dedup.FingerprintOf([]byte(d.scope), []byte(d.id)), 0
	if isRequest := m.Partition < 0; isRequest && m.Time.IsZero() {
		most = limits.UndatedConflicts
	}
	_, err = g.link.write(ctx, &call{
		script: conflictScript,
		keys:   []any{g.keys.conflicts, g.keys.conflictsSeen, g.keys.conflictCounts},
		args:   []any{digest[:], kept, ofID[:], most},
	})
	if err != nil {
		return err
	}
	g.count(telemetry.Conflict, 1)
	g.config.Logger.WarnContext(ctx, "message conflicts with an earlier one, and is not applied",
		"topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "id", d.id)
	return nil
}

// Conflicts lists the messages that reused an id with other content, oldest
// first, each content once, until they are dismissed. An error is the last thing
// that it yields.
func (g *Guard) Conflicts(ctx context.Context) iter.Seq2[dedup.Conflict, error] {
	return func(yield func(dedup.Conflict, error) bool) {
		fail := func(err error) { yield(dedup.Conflict{}, fmt.Errorf("redisdedup: read %s: %w", g.keys.conflicts, err)) }
		master, err := g.link.master(ctx)
		if err != nil {
			fail(err)
			return
		}
		for start := "-"; ; {
			page, err := master.XRangeN(ctx, g.keys.conflicts, start, "+", conflictPage).Result()
			if err != nil {
				fail(err)
				return
			}
			for _, entry := range page {
				start = "(" + entry.ID
				conflict, err := decodeConflict(entry)
				if err != nil {
					fail(err)
					return
				}
				if !yield(conflict, nil) {
					return
				}
			}
			if len(page) < conflictPage {
				return
			}
		}
	}
}

// Dismiss takes conflict, which came from Conflicts, off that list and erases its
// content. A redelivery does not bring it back. Dismissing it again does nothing.
func (g *Guard) Dismiss(ctx context.Context, conflict dedup.Conflict) error {
	kept, err := encodeConflict(conflict)
	if err == nil {
		_, err = g.link.write(ctx, &call{
			script: dismissScript, keys: []any{g.keys.conflicts}, args: []any{max(conflict.SeenAt.UnixMilli(), 0), kept},
		})
	}
	if err != nil {
		return about(conflict.Message.Topic, conflict.ID, fmt.Errorf("dismiss a conflict: %w", outage(err)))
	}
	return nil
}
