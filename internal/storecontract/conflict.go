package storecontract

import (
	"bytes"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

func conflictTests() []test {
	return []test{
		{"ConflictIsKeptOnceAndItsKeyFlowsOn", conflictIsKeptOnceAndItsKeyFlowsOn},
		{"DoReportsAConflictOfKeyOrPayload", doReportsAConflictOfKeyOrPayload},
		{"OneIDKeepsFewConflictsOfUndatedRequests", oneIDKeepsFewConflictsOfUndatedRequests},
		{"ConflictsAreListedInOrderUntilDismissed", conflictsAreListedInOrderUntilDismissed},
		{"OneOfRivalContentsWins", oneOfRivalContentsWins},
		{"NarrowFingerprintLetsAResendDiffer", narrowFingerprintLetsAResendDiffer},
		{"PanickingFingerprintAppliesNothing", panickingFingerprintAppliesNothing},
	}
}

func conflictIsKeptOnceAndItsKeyFlowsOn(f *fixture) {
	first, reuse, next := f.message("7\xff", "10"), f.message("7\xff", "99\x00\xfe"), f.message("8", "20")
	reuse.Headers = []kafka.Header{{Key: "trace\xff", Value: []byte{0}}, {Key: "none"}}
	next.Key = first.Key
	f.deliver(f.store, first, reuse, next, reuse, first)
	f.wantEffects("7\xff=10", "8=20")
	equal(f, "stats", f.store.Stats(), dedup.Stats{Applied: 2, Duplicates: 1, Conflicts: 2})

	kept := f.conflicts(f.open(Config{}))
	if len(kept) != 1 || kept[0].SeenAt.IsZero() {
		f.Fatalf("the conflicts are %+v; want one, with a time", kept)
	}
	equal(f, "conflict", kept[0], dedup.Conflict{ID: reuse.ID(), Message: reuse.Message, SeenAt: kept[0].SeenAt})
}

func oneIDKeepsFewConflictsOfUndatedRequests(f *fixture) {
	const most = 16
	first, other := f.message("7", "first"), f.message("8", "first")
	f.deliver(f.store, first, other)
	reuse := func(of *consumer.Message, payload string, at time.Time) {
		request := requestOf(of)
		request.Payload, request.Time = []byte(payload), at
		_, err := f.store.Do(f.ctx, request, f.never)
		f.wantError(err, dedup.ErrConflict)
	}
	var want, got []string
	reuse(first, "0", time.Time{}) // comes again below, and takes one place
	for i := range most + 2 {
		if reuse(first, strconv.Itoa(i), time.Time{}); i < most {
			want = append(want, strconv.Itoa(i))
		}
	}
	reuse(other, "of another id", time.Time{})
	reuse(first, "from a log", time.Now())
	message := f.message("7", "a message")
	message.Time = time.Time{}
	f.deliver(f.store, message)
	for _, conflict := range f.conflicts(f.store) {
		got = append(got, string(conflict.Message.Value))
	}
	equal(f, "conflicts kept", got, append(want, "of another id", "from a log", "a message"))
	equal(f, "conflicts counted", f.store.Stats().Conflicts, most+6)
}

func doReportsAConflictOfKeyOrPayload(f *fixture) {
	first := dedup.Request{Scope: "tenant", ID: "7", Key: []byte("ab"), Payload: []byte("c")}
	_, err := f.store.Do(f.ctx, first, recording("first"))
	f.must(err)
	var want, got []kafka.Message
	for _, content := range [][2]string{{"ab", "d"}, {"xy", "c"}, {"a", "bc"}} {
		reuse := dedup.Request{Scope: "tenant", ID: "7", Key: []byte(content[0]), Payload: []byte(content[1])}
		_, err := f.store.Do(f.ctx, reuse, f.never)
		f.wantError(err, dedup.ErrConflict)
		want = append(want, kafka.Message{Topic: "tenant", Partition: -1, Offset: -1, Key: reuse.Key, Value: reuse.Payload})
	}
	for _, conflict := range f.conflicts(f.store) {
		got = append(got, conflict.Message)
	}
	equal(f, "conflicts", got, want)
	result, err := f.store.Do(f.ctx, first, f.never)
	f.must(err)
	equal(f, "the first request's result", result, dedup.Result{Duplicate: true, Value: []byte("first")})
}

func conflictsAreListedInOrderUntilDismissed(f *fixture) {
	// These are more than a store reads at a time.
	const count = 300
	f.deliver(f.store, f.message("7", "first"))
	var want, got []string
	for i := range count {
		f.deliver(f.store, f.message("7", strconv.Itoa(i)))
		if i%10 != 0 {
			want = append(want, strconv.Itoa(i))
		}
	}
	for conflict, err := range f.store.Conflicts(f.ctx) {
		if f.must(err); bytes.HasSuffix(conflict.Message.Value, []byte("0")) {
			f.must(errors.Join(f.store.Dismiss(f.ctx, conflict), f.store.Dismiss(f.ctx, conflict)))
		}
	}
	f.deliver(f.store, f.message("7", "0"))
	for _, conflict := range f.conflicts(f.store) {
		got = append(got, string(conflict.Message.Value))
	}
	equal(f, "conflicts", got, want)
	for conflict, err := range f.store.Conflicts(f.ctx) {
		f.must(err)
		equal(f, "the oldest conflict", string(conflict.Message.Value), "1")
		break
	}
}

func oneOfRivalContentsWins(f *fixture) {
	var winner atomic.Pointer[string]
	f.race(func(rival int, store Store) error {
		amount := strconv.Itoa(rival)
		_, err := store.Do(f.ctx, dedup.Request{ID: "7", Payload: []byte(amount)}, recording(amount))
		if errors.Is(err, dedup.ErrConflict) || err == nil && winner.CompareAndSwap(nil, &amount) {
			return nil
		}
		return errors.Join(err, errors.New("a call neither won nor was told of a conflict"))
	})
	if winner.Load() == nil {
		f.Fatal("no call won")
	}
	f.wantEffects(*winner.Load())
	equal(f, "conflicts", len(f.conflicts(f.store)), rivals-1)
}

func narrowFingerprintLetsAResendDiffer(f *fixture) {
	store := f.open(Config{Fingerprint: func(r dedup.Request) dedup.Fingerprint {
		amount, _, _ := bytes.Cut(r.Payload, []byte(" at "))
		return dedup.FingerprintOf(amount)
	}})
	resend := f.message("7", "10 at night")
	f.deliver(store, f.message("7", "10 at noon"), resend, f.message("7", "99 at noon"))
	f.wantEffects("7=10 at noon")
	equal(f, "stats", store.Stats(), dedup.Stats{Applied: 1, Duplicates: 1, Conflicts: 1})
	equal(f, "whether Lookup calls the resend a conflict", f.lookup(store, resend)[0].Conflicting, false)
}

func panickingFingerprintAppliesNothing(f *fixture) {
	store := f.open(Config{Fingerprint: func(r dedup.Request) dedup.Fingerprint { return dedup.FingerprintOf(r.Payload[:1]) }})
	null := f.message("1", "")
	null.Value = nil
	f.wantSetAside(store, null)
	f.deliver(store, f.message("2", "20"))
	f.wantEffects("2=20")
}
