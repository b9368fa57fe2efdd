package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire/wiretest"
	"github.com/onceward/onceward/producer"
)

func deliveryTo(t *testing.T, topic string, config producer.Config) *delivery {
	t.Helper()
	config.CloseTimeout, config.Logger = time.Millisecond, slog.New(slog.DiscardHandler)
	p, err := producer.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return &delivery{producer: p, topic: topic, wanted: lineSet{{1, lastLine}}, patience: time.Hour}
}

func TestASignalEndsProduceWithAnAccount(t *testing.T) {
	_, brokers := clusterWithTopic(t)
	for _, c := range []struct{ lines, rest string }{{"1-", "2-"}, {"5-6,9-", "5-6,9-"}} {
		ctx, interrupt := context.WithCancel(t.Context())
		stdin, typing := io.Pipe()
		ended := make(chan error, 1)
		go func() {
			ended <- execute(ctx, stdin, io.Discard, t.Output(), "produce", "t", "--lines", c.lines, brokers)
		}()
		fmt.Fprintln(typing, "a")
		expectOutput(t, "a\n", "consume", "t", "--follow", "--limit=1", brokers)
		interrupt()
		err := <-ended
		expectError(t, err, "stopped by a signal\n")
		expectError(t, err, "nothing twice, give the same input and --lines "+c.rest)
		_ = typing.Close()
	}
}

func TestProduceAdmitsDoubtWhenTheClusterFallsSilent(t *testing.T) {
	plain := kafka.Message{Value: []byte("a")}
	for advice, m := range map[string]kafka.Message{"and flags, and --lines 7-": producer.WithID(plain, "a"), "the lines that surely are: 8-": plain} {
		cluster, brokers := clusterWithTopic(t)
		cluster.DropAcks(math.MaxInt32)
		d := deliveryTo(t, "t", producer.Config{Brokers: cluster.Addrs()})
		d.send(t.Context(), func() {}, inputLine{number: 7, message: m})
		expectOutput(t, "a\n", "consume", "t", "--follow", "--limit=1", brokers)
		// The bad line comes before run, whose watch might give up before it has read one.
		d.send(t.Context(), func() {}, inputLine{number: 8, err: io.ErrUnexpectedEOF})
		d.patience = time.Millisecond
		err := d.run(t.Context(), func(func(inputLine) bool) { <-t.Context().Done() })
		for _, words := range []string{"line 8: unexpected EOF", "stored nothing for 1ms", "Stored 0 messages, and perhaps 1 more, from the lines 7\n", advice} {
			expectError(t, err, words)
		}
	}
}

func TestAResentLineHasTheIDThatItsPrefixGaveIt(t *testing.T) {
	_, brokers := clusterWithTopic(t)
	for _, lines := range []string{"1-", "3-"} {
		const input = `{"value":1}` + "\n\n" + `{"value":1}` + "\n" + `{"value":1,"id":"own"}`
		if _, _, err := onceward(t, input, "produce", "t", "--json", "--id-prefix", "march", "--lines", lines, brokers); err != nil {
			t.Fatal(err)
		}
	}
	out, _, err := onceward(t, "", "consume", "t", "--json", brokers)
	var ids []string
	for line := range strings.Lines(out) {
		ids = append(ids, gjson.Get(line, "id").Str)
	}
	if want := []string{"march/1", "march/3", "own", "march/3", "own"}; err != nil || !slices.Equal(ids, want) {
		t.Errorf("got %q, %v; want %q", ids, err, want)
	}
}

// One partition refuses after the other has stored later lines.
func TestTheAdvisedRerunSendsEachLineOnce(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	cluster, brokers := clusterWithTopic(t)
	if err := cluster.CreateTopic(t.Context(), "two", 2); err != nil {
		t.Fatal(err)
	}
	var input strings.Builder
	for i := range 100 {
		fmt.Fprintf(&input, "a=%d\nd=%d\n", i, i) // to the partitions 0 and 1
	}
	var relay wiretest.Relay
	refuse := make(chan struct{})
	relay.Always(kmsg.Produce, func(req kmsg.Request, forward func() kmsg.Response) kmsg.Response {
		topic := req.(*kmsg.ProduceRequest).Topics[0]
		if topic.Partitions[0].Partition == 0 {
			return forward()
		}
		<-refuse
		resp := req.ResponseKind().(*kmsg.ProduceResponse)
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 1, ErrorCode: int16(kafka.InvalidRecord)}}}}
		return resp
	})
	d := deliveryTo(t, "two", producer.Config{Brokers: cluster.Addrs(), Dialer: relay.Dialer()})
	format := inputFormat{separator: "=", maxMessage: usualMessageLimit, lines: d.wanted}
	ended := make(chan error, 1)
	go func() { ended <- d.run(t.Context(), format.read(strings.NewReader(input.String()))) }()
	_, _, err := onceward(t, "", "consume", "two", "--follow", "--limit=100", brokers)
	if close(refuse); err != nil {
		t.Fatal(err)
	}
	err = <-ended
	expectError(t, err, "Stored 100 messages. To send the rest, and nothing twice, give the same input and --lines @")
	_, rest, _ := strings.Cut(err.Error(), "--lines ")
	if _, _, err := onceward(t, input.String(), "produce", "two", "--key-separator", "=", "--lines", rest, brokers); err != nil {
		t.Fatal(err)
	}
	want := slices.Collect(strings.Lines(input.String()))
	slices.SortStableFunc(want, func(a, b string) int { return strings.Compare(a[:1], b[:1]) })
	expectOutput(t, strings.Join(want, ""), "consume", "two", "--key-separator", "=", brokers)
}

func FuzzLineSet(f *testing.F) {
	f.Add("12-, 7-9,3,8,10")
	f.Fuzz(func(t *testing.T, list string) {
		var set, again lineSet
		if strings.HasPrefix(list, "@") || set.Set(list) != nil {
			return
		}
		if err := again.Set(set.String()); err != nil || !slices.Equal(set, again) {
			t.Fatalf("%v became %v, %v", set, again, err)
		}
		for i := 1; i < len(set); i++ {
			if set[i].first-1 <= set[i-1].last {
				t.Fatalf("%v is out of order", set)
			}
		}
	})
}
