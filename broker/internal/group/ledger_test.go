package group

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
)

var orders = TopicPartition{"orders", 0}

// journal feeds a ledger. Producer 0 stands for no transaction.
type journal struct {
	*ledger
	next int64
}

func (j *journal) add(producer int64, r *record.Record) error {
	var builder record.Builder
	builder.Add(r)
	b := builder.Finish(record.NoStamp())
	if producer != 0 {
		b.SealTransactional(record.Stamp{ProducerID: producer, Sequence: -1})
	}
	r.Offset, j.next = j.next, j.next+1
	return j.apply(b, r)
}

func (j *journal) weigh() (n int) {
	for _, t := range append(slices.Collect(maps.Values(j.pending)), j.offsets) {
		for group, offsets := range t {
			for p, o := range offsets {
				n += weight(group, p, o)
			}
		}
	}
	return n
}

func commitOf(offset int64, metadata string) *record.Record {
	return offsetRecord("g", Commit{orders, Offset{Offset: offset, Metadata: metadata}}, time.Time{})
}

func TestLedgerAgreesWithWhatCompactionKeeps(t *testing.T) {
	type write struct {
		producer int64
		record   *record.Record
	}
	tombstone := offsetTombstone("g", orders, time.Time{})
	for name, c := range map[string]struct {
		writes []write
		commit bool
		want   []int64
	}{
		"a commit shows the transaction's last": {[]write{{0, commitOf(1, "")}, {7, commitOf(2, "x")}, {7, commitOf(3, "")}}, true, []int64{3}},
		"an abort leaves the earlier":           {[]write{{0, commitOf(1, "x")}, {7, commitOf(2, "")}}, false, []int64{1}},
		"a later record beats the transaction":  {[]write{{7, commitOf(1, "")}, {0, commitOf(2, "x")}}, true, []int64{2}},
		"a tombstone beats it too":              {[]write{{0, commitOf(1, "")}, {7, commitOf(2, "")}, {0, tombstone}}, true, nil},
	} {
		j := journal{ledger: newLedger()}
		for _, w := range c.writes {
			if err := j.add(w.producer, w.record); err != nil {
				t.Fatal(err)
			}
		}
		j.end(7, c.commit)
		var got []int64
		for _, o := range j.offsets["g"] {
			got = append(got, o.Offset)
		}
		if !slices.Equal(got, c.want) || len(j.pending) > 0 || j.bytes != j.weigh() {
			t.Errorf("%s: offsets %v, %d pending, %d bytes of %d", name, got, len(j.pending), j.bytes, j.weigh())
		}
	}
}

func TestFullLedgerStillTakesCommitsThatDoNotMakeItGrow(t *testing.T) {
	l, note := newLedger(), strings.Repeat("x", MaxMetadata)
	last := orders
	for ; l.admits("g", []Commit{{last, Offset{Metadata: note}}}); last.Partition++ {
		if l.set(l.offsets, "g", last, Offset{Metadata: note}); l.bytes > 2*maxLedgerBytes {
			t.Fatal("there is no limit")
		}
	}
	if !l.admits("g", []Commit{{orders, Offset{Offset: 5, Metadata: note}}}) || l.admits("other", []Commit{{orders, Offset{}}}) {
		t.Error("a full ledger must take old keys, and only those")
	}
	if l.remove(l.offsets, "g", orders); !l.admits("g", []Commit{{last, Offset{}}}) {
		t.Error("a deletion made no room")
	}
}

func FuzzOffsetsTopic(f *testing.F) {
	g := newGroup()
	empty := groupRecord("g", g, time.Time{})
	g.protocol, g.protocolType = "range", consumerProtocol
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}).AppendTo(nil)
	g.add(&member{id: "a", instance: new("A"), protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}}})
	for i, r := range []*record.Record{commitOf(1, "note"), commitOf(2, ""), groupRecord("g", g, time.Time{}), empty} {
		f.Add(r.Key, r.Value, int64(i%2))
	}
	f.Fuzz(func(t *testing.T, key, value []byte, producer int64) {
		j := journal{ledger: newLedger()}
		if j.add(producer, &record.Record{Key: key, Value: value}) != nil {
			return
		}
		if j.bytes != j.weigh() {
			t.Fatalf("%d bytes are counted as %d", j.weigh(), j.bytes)
		}
		loaded, now := term{ledger: j.ledger}, time.Unix(0, 0)
		if loaded.restore(slog.New(slog.DiscardHandler), now); len(loaded.groups) != 1 && value != nil {
			t.Fatalf("one record made %d groups", len(loaded.groups))
		}
		for _, g := range loaded.groups {
			g.noteSubscriptions()
			join := Join{SessionTimeout: session, ProtocolType: g.protocolType, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: g.protocol}}}
			g.join(join, "newcomer", make(chan Joined, 1), now)
			for range 3 {
				now = now.AddDate(1, 0, 0)
				g.expire(now)
			}
			if state := g.summary().State; state != "Empty" {
				t.Fatalf("a group of silent members stays %s", state)
			}
		}
	})
}
