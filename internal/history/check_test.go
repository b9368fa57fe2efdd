package history_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/history"
)

const (
	// abc is a log of one key, with a hole where a marker could be.
	abc = "send a; send b; send c; stored a @0; stored b @1; stored c @3;"
	// mixed is a log of two keys.
	mixed = "send a key=x; send b key=y; send c key=x; stored a @0; stored b @1; stored c @2;"
	// resent has order 1 before and after order 2.
	resent = "send a order=1; send b order=2; send c order=1; stored a @0; stored b @1; stored c @2;"
)

func TestAccepts(t *testing.T) {
	for name, text := range map[string]string{
		"a whole life":                       "expect-reads; expect-orders; send a; ack a @0; assign; poll a @0; handle a @0; position @1; stored a @0; effect a",
		"a send in doubt, stored":            "send a; doubt a; stored a @0",
		"a send in doubt, not stored":        "send a; doubt a",
		"a doubt that is resolved":           "send a; doubt a; ack a @0; stored a @0",
		"sends of a killed client":           "send a; send b; stored a @0",
		"a failed send":                      "send a; fail a",
		"a read before the acknowledgement":  "send a; poll a @0; ack a @0; stored a @0",
		"a send in doubt that comes late":    "send a; doubt a; send b; ack b; stored b @0; stored a @1",
		"two clients in any order":           "send a; ack a; send b client=d; stored b @0; stored a @1",
		"two partitions in any order":        "send a; send b; stored a @5; stored b @0 partition=1",
		"an aborted transaction":             "send a txn=x; ack a @0; abort txn=x",
		"a transaction in doubt, stored":     "send a txn=x; send b txn=x; prepare txn=x; stored a @0; stored b @0 partition=1",
		"a transaction in doubt, not stored": "send a txn=x; ack a @0; send b txn=x; ack b @1; prepare txn=x",
		"an outbox's copies":                 "send a relayed; send b relayed; ack a; ack b; stored a @0; stored b @1; stored a @2; poll a @0; poll b @1; poll a @2",
		"an outbox's keys in any order":      "send a relayed; send b relayed key=y; stored b @0; stored a @1",
		"polls over a hole":                  abc + "poll a @0; poll b @1; poll c @3",
		"a new ownership that goes back":     abc + "assign; poll a @0; poll b @1; assign; poll a @0; poll b @1",
		"a new owner that goes back":         abc + "poll a @0; poll b @1; poll a @0 client=d",
		"polls past what others handled":     abc + "handle b @1 client=d; poll a @0; poll c @3",
		"a poll recorded after its loss":     abc + "assign; poll a @0; assign; poll b @1; poll a @0; poll b @1",
		"keys polled in any order":           mixed + "poll a @0 bykey; poll c @2 bykey; poll b @1 bykey",
		"an offset that moves over a hole":   abc + "position @-1; handle b @1; handle a @0; position @2; position @3; position @3",
		"two observers":                      abc + "handle a @0; position @1; position @0 client=d",
		"one effect for a resent order":      resent + "expect-orders; effect order=1; effect order=2",
		"an effect for each value":           resent + "expect-values; effect a; effect b; effect c",
		"effects of keys in any order":       mixed + "expect-orders; effect b; effect a; effect c",
		"a ledger of two topics":             "expect-orders; expect-orders topic=u; send a; send b topic=u; stored a @0; stored b @0 topic=u; effect b; effect a",
		"replicas that differ above":         "watermark @1; watermark @2 client=d; replica x @0; replica x @0 client=d; replica y @1; replica z @1 client=d",
		"a replica that is behind":           "watermark @1; watermark @2 client=d; replica x @0; replica x @0 client=d; replica z @1 client=d",
	} {
		t.Run(name, func(t *testing.T) {
			if err := history.Check(slices.Values(script(t, text))).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRejects(t *testing.T) {
	type classes = []history.Class
	for name, test := range map[string]struct {
		text string
		want classes
	}{
		"an acknowledged send is gone":       {"send a; ack a @0", classes{history.LostWrite}},
		"one without an offset is gone":      {"send a; ack a", classes{history.LostWrite}},
		"a send in doubt is read and gone":   {"send a; doubt a; poll a @0", classes{history.LostWrite}},
		"a committed transaction is gone":    {"send a txn=x; prepare txn=x; commit txn=x", classes{history.LostWrite}},
		"an outbox's copy is read and gone":  {"send a relayed; stored a @0; poll a @0; poll a @1", classes{history.LostWrite}},
		"a group misses the tail":            {abc + "expect-reads; poll a @0; poll b @1", classes{history.UnseenWrite}},
		"only another group reads":           {"send a; stored a @0; expect-reads; poll a @0 group=h", classes{history.UnseenWrite}},
		"a send is stored twice":             {"send a; stored a @0; stored a @1", classes{history.Duplicate}},
		"it is stored in two partitions":     {"send a; doubt a; stored a @0; stored a @0 partition=1", classes{history.Duplicate}},
		"it moves after the acknowledgement": {"send a; ack a @0; stored a @1", classes{history.Duplicate}},
		"an offset is acknowledged twice":    {"send a txn=x; ack a @0; send b; ack b @0; stored b @0", classes{history.TwoValues}},
		"a read offset is overwritten":       {"send a; send b; poll a @0; stored b @0", classes{history.LostWrite, history.TwoValues}},
		"a failed send is stored":            {"send a; fail a; stored a @0", classes{history.AbortedRead}},
		"a failed send is handled":           {"send a; handle a @0; fail a", classes{history.AbortedRead}},
		"an aborted send is polled":          {"send a txn=x; prepare txn=x; abort txn=x; poll a @0", classes{history.AbortedRead}},
		"a crashed transaction is stored":    {"send a txn=x; ack a @0; stored a @0", classes{history.AbortedRead}},
		"an open transaction is read":        {"send a txn=x; poll a @0; prepare txn=x; commit txn=x; stored a @0", classes{history.AbortedRead}},
		"nobody sent it":                     {"stored a @0", classes{history.Phantom}},
		"it was sent elsewhere":              {"send a topic=u; poll a @0", classes{history.Phantom}},
		"it is read before it is sent":       {"poll a @0; send a; stored a @0", classes{history.Phantom}},
		"half a transaction in doubt":        {"send a txn=x; send b txn=x; prepare txn=x; stored b @0", classes{history.TornTransaction}},
		"half a committed transaction":       {"send a txn=x; send b txn=x; prepare txn=x; commit txn=x; stored a @0", classes{history.LostWrite, history.TornTransaction}},
		"sends change places":                {"send a; send b key=y; stored b @0; stored a @1", classes{history.ReorderedSend}},
		"one passes before the doubt":        {"send a; send b; doubt a; stored b @0; stored a @1", classes{history.ReorderedSend}},
		"an outbox's first copies do":        {"send a relayed; send b relayed; stored b @0; stored a @1; stored b @2", classes{history.ReorderedSend}},
		"a poll skips":                       {abc + "poll a @0; poll c @3", classes{history.SkippedPoll}},
		"it skips what is handled later":     {abc + "poll a @0; poll c @3; handle b @1 client=d", classes{history.SkippedPoll}},
		"it skips behind a handled message":  {abc + "handle b @1 client=d; poll c @3", classes{history.SkippedPoll}},
		"a new owner starts too far on":      {abc + "poll a @0; poll b @1 client=d", classes{history.SkippedPoll}},
		"so does a new ownership":            {abc + "assign; poll a @0; poll b @1; assign; poll b @1", classes{history.SkippedPoll}},
		"a poll skips within its key":        {mixed + "poll c @2 bykey", classes{history.SkippedPoll}},
		"an offset passes unhandled work":    {abc + "handle a @0; poll b @1; position @2; handle b @1", classes{history.SkippedPoll}},
		"a poll goes back":                   {abc + "assign; poll a @0; poll b @1; poll a @0", classes{history.RewoundPoll}},
		"a poll repeats":                     {mixed + "poll b @1 bykey; poll b @1 bykey", classes{history.RewoundPoll}},
		"it does so in a later ownership":    {abc + "assign; poll a @0; assign; poll a @0; poll a @0", classes{history.RewoundPoll}},
		"an offset goes back":                {abc + "handle a @0; position @1; position @0", classes{history.RewoundPoll}},
		"an offset is forgotten":             {abc + "position @0; position @-1", classes{history.RewoundPoll}},
		"replicas differ":                    {"watermark @1; watermark @1 client=d; replica x @0; replica y @0 client=d", classes{history.DivergedReplicas}},
		"a replica is empty":                 {"watermark @1; watermark @1 client=d; replica x @0", classes{history.DivergedReplicas}},
		"an order has no effect":             {resent + "expect-orders; effect order=1", classes{history.LostEffect}},
		"a resend has an effect":             {resent + "expect-orders; effect order=1; effect order=2; effect order=1", classes{history.RepeatedEffect}},
		"a transform repeats":                {abc + "expect-values; effect a; effect b; effect b; effect c", classes{history.RepeatedEffect}},
		"an aborted order has an effect":     {"expect-orders; send a txn=x; effect a", classes{history.StrayEffect}},
		"only the resend has an effect":      {resent + "expect-orders; effect order=2; effect order=1", classes{history.ReorderedEffect}},
		"a value is used twice":              {"send a; send a", classes{history.Malformed}},
		"a result has no send":               {"ack a", classes{history.Malformed}},
		"a send has two results":             {"send a; fail a; ack a", classes{history.Malformed}},
		"a commit has no prepare":            {"commit txn=x", classes{history.Malformed}},
		"a transaction ends twice":           {"prepare txn=x; commit txn=x; abort txn=x", classes{history.Malformed}},
		"the final log is out of order":      {"send a; send b; stored a @1; stored b @0", classes{history.Malformed}},
		"an effect is in no known ledger":    {"effect a", classes{history.Malformed}},
		"a replica has no watermark":         {"replica x @0", classes{history.Malformed}},
		"a node has two watermarks":          {"watermark @1; watermark @2", classes{history.Malformed}},
		"an event is of no kind":             {"sned a", classes{history.Malformed}},
	} {
		t.Run(name, func(t *testing.T) {
			report := history.Check(slices.Values(script(t, test.text)))
			if got := slices.Sorted(maps.Keys(report.Anomalies)); !slices.Equal(got, test.want) || report.Err() == nil {
				t.Errorf("got %q, want %q: %v", got, test.want, report.Err())
			}
			for _, f := range report.Findings {
				if len(f.Events) == 0 {
					t.Errorf("no events for: %s", f.Text)
				}
			}
		})
	}
}

func TestAFindingQuotesItsEvents(t *testing.T) {
	report := history.Check(slices.Values([]history.Event{
		{Kind: history.Send, Client: "p", Topic: "orders", Value: "a\nb"},
		{Kind: history.Remark, Note: "unrelated"},
		{Kind: history.Ack, Topic: "orders", Partition: 2, Offset: 7, Value: "a\nb"},
	}))
	want := `the history has anomalies; lost write: 1
lost write: "a\nb" was acknowledged, but is not in the final log
	send "orders" client="p" value="a\nb"
	ack "orders"/2@7 value="a\nb"`
	if got := fmt.Sprint(report.Err()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAllAnomaliesAreCountedAndFewDescribed(t *testing.T) {
	var sends []string
	for i := range 100 {
		sends = append(sends, fmt.Sprintf("send v%d; ack v%d", i, i))
	}
	report := history.Check(slices.Values(script(t, strings.Join(sends, ";"))))
	if report.Anomalies[history.LostWrite] != 100 || report.Events[history.Send] != 100 || len(report.Findings) != 5 {
		t.Errorf("got %v of %v, in %d findings", report.Anomalies, report.Events, len(report.Findings))
	}
}
