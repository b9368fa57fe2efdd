package commandcontract

import (
	"bufio"
	"errors"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

func (s *shell) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shell) producer(transactionalID string) *producer.Producer {
	p, err := producer.New(producer.Config{Brokers: s.target.Addrs, TransactionalID: transactionalID})
	s.must(err)
	s.Cleanup(func() { s.must(p.Close()) })
	return p
}

func roundTripKeepsEveryByte(s *shell) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	from, to, p := s.topic(), s.topic(), s.producer("")
	var sent []kafka.Message
	for i, b := range [][]byte{nil, {}, every, []byte("null"), []byte(" a\r\nb\x1b[2J\u009b\u202e\ufffd\ufeff\U000e0001<é> "), []byte(`{"a": 1.0}`)} {
		m := kafka.Message{Topic: from, Key: b, Value: b, Time: time.Now().Add(-time.Duration(i) * time.Minute).Truncate(time.Millisecond)}
		if len(b) > 0 {
			m = producer.WithID(m, string(b))
		}
		m.Headers = append(m.Headers, kafka.Header{Key: "twice", Value: b}, kafka.Header{Key: "twice"}, kafka.Header{Key: strings.ToValidUTF8(string(b), "?"), Value: []byte{}})
		s.must(p.Send(s.ctx, m))
		sent = append(sent, kafka.Message{Key: m.Key, Value: m.Value, Time: m.Time, Headers: m.Headers})
	}
	lines := s.run("consume", from, "--json")
	if strings.ContainsAny(lines, "\x1b\u009b\u202e\r") {
		s.Errorf("a terminal would act on %q", lines)
	}
	s.equal(s.feed(lines, "produce", to, "--json"), `{"topic":"`+to+`","stored":6}`+"\n")
	var copied []kafka.Message
	for m, err := range consumer.Scan(s.ctx, consumer.Config{Brokers: s.target.Addrs, GroupID: s.target.Name(s)}, consumer.Range{Topic: to}) {
		s.must(err)
		copied = append(copied, kafka.Message{Key: m.Key, Value: m.Value, Time: m.Time, Headers: m.Headers})
	}
	s.equal(cmp.Diff(sent, copied), "")
}

func onlyCommittedMessages(s *shell) {
	name, p, abort := s.topic(), s.producer(s.target.Name(s)), errors.New("abort")
	s.feed("before\n", "produce", name)
	err := p.Transact(s.ctx, func(tx *producer.Tx) error {
		s.must(tx.Send(s.ctx, kafka.Message{Topic: name, Value: []byte("aborted")}))
		s.feed("behind\n", "produce", name)
		s.equal(s.run("consume", name), "before\n")
		if p := query[description](s, "topic", "describe", name).Partitions[0]; p.LastStable != 1 || p.HighWatermark != 3 {
			s.Errorf("%+v", p)
		}
		s.shows(s.run("group", "reset", s.target.Name(s), "--topic", name, "--to", "latest", "--yes"), "0 - 1 skips 1 offset")
		return abort
	})
	if !errors.Is(err, abort) {
		s.Fatal(err)
	}
	s.feed("after\n", "produce", name)
	s.equal(s.run("consume", name, "--follow", "--limit", "3"), "before\nbehind\nafter\n")

	// The log ends in an aborted message and a marker, neither of which is printed.
	if err := p.Transact(s.ctx, func(tx *producer.Tx) error {
		return errors.Join(tx.Send(s.ctx, kafka.Message{Topic: name, Value: []byte("aborted")}), abort)
	}); !errors.Is(err, abort) {
		s.Fatal(err)
	}
	s.equal(s.run("consume", name, "--from", "2"), "behind\nafter\n")
}

func badLineIsNamed(s *shell) {
	name := s.topic("--set", "max.message.bytes=1000")
	s.refused("line 3: it lacks the --key-separator, \"=\"\nStored 1 message. To send the rest, and nothing twice, give the same input and --lines 2-",
		"a=1\n\nb\nc=3\n", "produce", name, "--key-separator", "=")
	s.feed("a=1\n\nb=2\nc=3", "produce", name, "--key-separator", "=", "--lines", "2-")
	s.refused("line 2: ", "d=4\ne="+strings.Repeat("5", 1000)+"\nf=6\n", "produce", name, "--key-separator", "=")
	s.equal(s.run("consume", name, "--key-separator", ":"), "a:1\nb:2\nc:3\nd:4\n")
	s.equal(s.run("consume", name, "--from", "1", "--limit", "2"), "2\n3\n")
	s.refused("runs from offset 0 to 4", "", "consume", name, "--from", "5")
}

func refusedLineIsNamed(s *shell) {
	name := s.topic("--set", "cleanup.policy=compact")
	s.refused("Stored 0 messages. To send the rest, and nothing twice, give the same input and --lines 2-", "\nno key\nnor here\n", "produce", name)
	s.equal(s.run("consume", name), "")
}

func follow(s *shell) {
	name := s.topic()
	s.feed("first\n", "produce", name)
	stdout, stop := s.start("consume", name, "--follow")
	defer stop()
	lines := bufio.NewReader(stdout)
	expect := func(want string) {
		s.Helper()
		line, err := lines.ReadString('\n')
		s.must(err)
		s.equal(line, want)
	}
	expect("first\n")
	s.feed("second\n", "produce", name)
	expect("second\n")
	s.run("topic", "alter", name, "--partitions", "2", "--yes")
	s.feed("d=third\n", "produce", name, "--key-separator", "=")
	expect("third\n")
	s.equal(s.run("consume", name, "--partition", "1"), "third\n")
}
