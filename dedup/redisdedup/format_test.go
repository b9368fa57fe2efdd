package redisdedup

import (
	"encoding/hex"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/dedup"
)

// Servers and payment providers hold these, so a change to any needs a new format.
func TestStoredFormsDoNotChange(t *testing.T) {
	keys := newKeyspace("mailer", "")
	origin := encodeOrigin(dedup.Fingerprint{0: 0xaa, 31: 0xbb}, &kafka.Message{Time: time.UnixMilli(2), Partition: -1, Offset: 3}, "")
	lease := Lease{lock: &lock{guard: &Guard{config: Config{Name: "mailer"}}}, scope: "orders", id: "order-7"}
	got := []string{
		keys.record("orders", "order-7"), keys.locks, newKeyspace("my mailer", "shop").record("", "7"),
		hex.EncodeToString(origin), lease.IdempotencyKey(),
	}
	want := []string{
		"onceward:{mailer}:v1:id:6:orders:order-7",
		"onceward:{mailer}:v1:lock:",
		"onceward:{shop}my+mailer:v1:id:0::7",
		"aa" + strings.Repeat("00", 30) + "bb" + "0000000000000002" + "ffffffff" + "0000000000000003",
		"937957203abd8611cbc6fd662cb5fa25",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestKeysTellTheirStoreScopeAndID(t *testing.T) {
	text := func(alphabet string, least int) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), least, 3, -1)
	}
	name, tag, part := text(`a:{}*%`, 1), text(`a:*?[\`, 0), text(`a:1{}*`, 0)
	rapid.Check(t, func(t *rapid.T) {
		ours := newKeyspace(name.Draw(t, "name"), tag.Draw(t, "tag"))
		theirs := newKeyspace(name.Draw(t, "their name"), tag.Draw(t, "their tag"))
		scope, id := part.Draw(t, "scope"), part.Draw(t, "id")
		key, lock := ours.record(scope, id), ours.locks+"OWNER"
		if gotScope, gotID, ok := ours.parse(key); !ok || gotScope != scope || gotID != id {
			t.Errorf("%q parses as %q, %q, %t", key, gotScope, gotID, ok)
		}
		if _, _, ok := ours.parse(lock); ok {
			t.Errorf("the lock %q passes for a record", lock)
		}
		_, _, parsed := theirs.parse(key)
		// Without slashes, path.Match reads a pattern as Redis does.
		matched, err := path.Match(theirs.recordPattern(), key)
		if err != nil || matched != (ours == theirs) || parsed != matched {
			t.Errorf("for the store of %q, %q matches: %t, %v; parses: %t", theirs.store, key, matched, err, parsed)
		}
	})
}

func TestForeignRecordsAreErrors(t *testing.T) {
	_, err := decodeRecord("d")
	wantWords(t, err, "1 bytes")
	_, err = decodeRecord(strings.Repeat("?", tailAt))
	wantWords(t, err, "unknown state")
	_, err = decodeConflict(redis.XMessage{ID: "5-0"})
	wantWords(t, err, "entry 5-0")
}

func TestOversizeConflictIsKeptWithoutItsContent(t *testing.T) {
	for size, omitted := range map[int]bool{MaxKeptBytes: false, MaxKeptBytes + 1: true} {
		m := kafka.Message{Topic: "orders", Offset: 7, Key: []byte("k"), Value: make([]byte, size-2), Headers: []kafka.Header{{Key: "h"}}}
		kept, err := encodeConflict(dedup.Conflict{ID: "1", Message: m})
		wantWords(t, err)
		got, err := decodeConflict(redis.XMessage{ID: "5-0", Values: map[string]any{"conflict": string(kept)}})
		wantWords(t, err)
		if got.Omitted != omitted || (got.Message.Value == nil) != omitted || got.Message.Offset != 7 {
			t.Errorf("of %d bytes, %d were kept, with Omitted %t", size, len(got.Message.Value), got.Omitted)
		}
		// Dismiss finds an entry by encoding it again.
		if again, err := encodeConflict(got); err != nil || string(again) != string(kept) {
			t.Errorf("a conflict of %d bytes encodes differently the second time: %v", size, err)
		}
	}
}
