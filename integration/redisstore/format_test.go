package redisstore_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
)

// Users' servers hold these. A change that fails a test here needs a new format, not new literals.
const (
	// Records begin with a state and a token. Then come the fingerprint of the value "10", a time, a partition and an offset.
	format1Token       = "\x00\x00\x00\x00\x00\x0f\x42\x40"
	format1Fingerprint = "3da4202d037c196a3562393dd4f45a5385bf9d9f301223c6d6fa515aeac29bd4"
	ofMessage          = format1Fingerprint + "00000000000007d0" + "00000003" + "0000000000000007"
	ofRequest          = format1Fingerprint + "0000000000000000" + "ffffffff" + "ffffffffffffffff"

	format1Conflict = `{"scope":"b3JkZXJz","id":"ZG9uZQ==","partition":3,"offset":8,"time":2000,` +
		`"key":"aw==","value":"OTk=","headers":[["dHJhY2U=","dDE="]],"omitted":false}`
	format1ConflictDigest = "1c297dde1b829519a78e0e48a9deebe0ce27b7bffd9ffff04316d436607ee93e"
	format1IDDigest       = "4745df4d19b7e0ef76a687aea59603bb408bde986d3af62854c10e8c235fb10f"
)

// format1Records returns the keys of ids, without the store's prefix, and their values.
func (r *rig) format1Records() map[string]string {
	return map[string]string{
		"v1:id:6:orders:done":      "d" + format1Token + r.unhex(ofMessage),
		"v1:id:6:orders:value":     "d" + format1Token + r.unhex(ofRequest) + "receipt",
		"v1:id:6:orders:begun":     "b" + format1Token + r.unhex(ofMessage) + "OWNER",
		"v1:id:6:orders:again":     "a" + format1Token + r.unhex(ofMessage) + "OWNER",
		"v1:id:6:orders:partial":   "p" + format1Token + r.unhex(ofMessage) + "REASON",
		"v1:id:6:orders:discarded": "x" + format1Token + r.unhex(ofMessage),
	}
}

func (r *rig) unhex(digits string) string {
	b, err := hex.DecodeString(digits)
	r.must(err)
	return string(b)
}

func (r *rig) prefix() string { return "onceward:{" + r.config.Name + "}:" }

func format1Message(id string) *consumer.Message {
	return consumer.NewMessage(kafka.Message{Topic: topic, Partition: 3, Offset: 7, Value: []byte("10"), Time: time.UnixMilli(2000)}, id, 1)
}

func format1Rival() *consumer.Message {
	m := format1Message("done")
	m.Offset, m.Key, m.Value, m.Headers = 8, []byte("k"), []byte("99"), []kafka.Header{{Key: "trace", Value: []byte("t1")}}
	return m
}

func wantStored[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestKeysAreWrittenInFormat1(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	r.must(handle(r.ctx, r.Guard, format1Message("done"), r.push("done")))
	r.must(handle(r.ctx, r.Guard, format1Rival(), r.never))
	_, err := r.Do(r.ctx, request("value"), r.push("receipt"))
	r.must(err)
	for _, id := range []string{"begun", "again", "again", "discarded"} {
		r.wantError(handle(r.ctx, r.Guard, format1Message(id), func(context.Context, *redisdedup.Lease) ([]byte, error) { return nil, io.EOF }), io.EOF)
	}
	r.must(r.Discard(r.ctx, topic, "discarded"))
	r.wantError(handle(r.ctx, r.Guard, format1Message("partial"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		return nil, lease.Queue().Incr(ctx, r.Key("effects")).Err()
	}), redisdedup.ErrPartlyApplied)

	records, others := map[string]string{}, []string{}
	for _, key := range r.client.Keys(r.ctx, r.prefix()+"*").Val() {
		name := strings.TrimPrefix(key, r.prefix())
		if !strings.HasPrefix(name, "v1:id:") {
			others = append(others, name)
			continue
		}
		// Tokens and owners differ between runs, and a reason is for people.
		value := r.client.Get(r.ctx, key).Val()
		if tail, varies := map[byte]string{'b': "OWNER", 'a': "OWNER", 'p': "REASON"}[value[0]]; varies && len(value) > 61 {
			value = value[:61] + tail
		}
		records[name] = value[:1] + format1Token + value[9:]
	}
	wantStored(t, "records", records, r.format1Records())
	wantStored(t, "other keys", slices.Sorted(slices.Values(others)), []string{"store", "v1:conflict-counts", "v1:conflicts", "v1:conflicts-seen"})
	store := r.client.HGetAll(r.ctx, r.prefix()+"store").Val()
	wantStored(t, "the store's fields", slices.Sorted(maps.Keys(store)), []string{"birth", "format", "token", "writes"})
	wantStored(t, "format", store["format"], "1")
	wantStored(t, "conflict", r.client.XRange(r.ctx, r.prefix()+"v1:conflicts", "-", "+").Val()[0].Values, map[string]any{"conflict": format1Conflict})
	wantStored(t, "counts", r.client.HGetAll(r.ctx, r.prefix()+"v1:conflict-counts").Val(), map[string]string{r.unhex(format1IDDigest): "1"})
	wantStored(t, "digests", r.client.SMembers(r.ctx, r.prefix()+"v1:conflicts-seen").Val(), []string{r.unhex(format1ConflictDigest)})
}

func TestStoreOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	_, err := r.client.Pipelined(r.ctx, func(p redis.Pipeliner) error {
		p.Del(r.ctx, r.prefix()+"store")
		p.HSet(r.ctx, r.prefix()+"store", "birth", "BIRTH", "format", "1", "token", "1000000", "writes", "9", "retention", "60000")
		for key, value := range r.format1Records() {
			p.Set(r.ctx, r.prefix()+key, value, 0)
		}
		p.HSet(r.ctx, r.prefix()+"v1:horizons", "orders", "2000")
		p.XAdd(r.ctx, &redis.XAddArgs{Stream: r.prefix() + "v1:conflicts", ID: "5000-0", Values: []string{"conflict", format1Conflict}})
		p.SAdd(r.ctx, r.prefix()+"v1:conflicts-seen", r.unhex(format1ConflictDigest))
		p.HSet(r.ctx, r.prefix()+"v1:conflict-counts", r.unhex(format1IDDigest), "1")
		return nil
	})
	r.must(err)
	r.config.ExistingKeys = true
	r.Guard = r.open(r.client)
	retention, err := r.RecordedRetention(r.ctx)
	r.must(err)
	wantStored(t, "retention", retention, time.Minute)

	var messages []*consumer.Message
	for _, id := range []string{"done", "value", "begun", "partial", "discarded", "pruned"} {
		messages = append(messages, format1Message(id))
	}
	claims, err := r.Lookup(r.ctx, messages)
	r.must(err)
	wantStored(t, "claims", fmt.Sprint(claims),
		"[{applied false 3 7} {applied false -1 -1} {unclaimed false -1 -1} {parked false 3 7} {discarded false 3 7} {expired false -1 -1}]")
	result, err := r.Do(r.ctx, request("value"), r.never)
	r.must(err)
	wantStored(t, "result", result, dedup.Result{Duplicate: true, Value: []byte("receipt")})
	r.must(handle(r.ctx, r.Guard, format1Message("begun"), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		return r.push(fmt.Sprint("may have run: ", lease.MayHaveRun()))(ctx, lease)
	}))
	r.wantEffects("may have run: true")

	var partials []redisdedup.Partial
	for partial, err := range r.PartlyApplied(r.ctx) {
		r.must(err)
		partials = append(partials, partial)
	}
	wantStored(t, "partly applied", partials, []redisdedup.Partial{{Scope: topic, ID: "partial", Partition: 3, Offset: 7, Reason: "REASON", Since: time.Unix(1, 0)}})
	r.must(handle(r.ctx, r.Guard, format1Rival(), r.never))
	var conflicts []dedup.Conflict
	for conflict, err := range r.Conflicts(r.ctx) {
		r.must(err)
		conflicts = append(conflicts, conflict)
	}
	wantStored(t, "conflicts", conflicts, []dedup.Conflict{{ID: "done", Message: format1Rival().Message, SeenAt: time.Unix(5, 0)}})

	r.config.Retention = time.Hour
	deleted, err := r.open(r.client).Prune(r.ctx)
	r.must(err)
	wantStored(t, "ids pruned", deleted, 4)
	wantStored(t, "horizons", r.client.HGetAll(r.ctx, r.prefix()+"v1:horizons").Val(), map[string]string{"orders": "3602000"})
	wantStored(t, "recorded retention", r.client.HGet(r.ctx, r.prefix()+"store", "retention").Val(), "3600000")
}
