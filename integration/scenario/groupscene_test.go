package scenario_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/logbook"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/producer"
)

const (
	// sceneTimeout only turns a hang into a failure that says what was awaited.
	sceneTimeout = 3 * time.Minute
	// leastSession is the shortest that Kafka allows by default.
	leastSession = 6 * time.Second
)

// groupScene is a topic, a group and a record of effects, for one test on one cluster.
type groupScene struct {
	kafkatest.Cluster
	t            *testing.T
	ctx          context.Context
	topic, group string
	producer     *producer.Producer
	log          logbook.Book

	mu      sync.Mutex
	sent    int
	effects []sceneEffect
}

// eachGroupScene runs test on both brokers at once. With 0 partitions the topic is only named.
func eachGroupScene(t *testing.T, partitions int, test func(*testing.T, *groupScene)) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) {
		t.Parallel()
		test(t, newGroupScene(t, c, partitions))
	})
}

func newGroupScene(t *testing.T, c kafkatest.Cluster, partitions int) *groupScene {
	ctx, cancel := context.WithTimeout(t.Context(), sceneTimeout)
	t.Cleanup(cancel)
	s := &groupScene{Cluster: c, t: t, ctx: ctx, topic: c.Name(t), group: c.Name(t)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the clients' log:\n%s", &s.log)
		}
	})
	if partitions > 0 {
		c.CreateTopic(t, s.topic, partitions)
	}
	s.producer = s.newProducer(producer.Config{})
	return s
}

func (s *groupScene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *groupScene) newProducer(config producer.Config) *producer.Producer {
	config.Brokers, config.Logger = s.Addrs(), s.log.Logger(slog.LevelInfo)
	p, err := producer.New(config)
	s.must(err)
	s.t.Cleanup(func() { _ = p.Close() })
	return p
}

// send stores n messages over so many keys. Id and value count up from "0".
func (s *groupScene) send(n, keys int) {
	s.t.Helper()
	for range n {
		id := strconv.Itoa(s.sent)
		m := kafka.Message{Topic: s.topic, Key: []byte("k" + strconv.Itoa(s.sent%keys)), Value: []byte(id)}
		s.must(s.producer.SendAsync(s.ctx, producer.WithID(m, id), nil))
		s.sent++
	}
	s.must(s.producer.Flush(s.ctx))
}

func (s *groupScene) config(config consumer.Config) consumer.Config {
	config.Brokers, config.Logger = s.Addrs(), s.log.Logger(slog.LevelDebug)
	if config.Topics == nil {
		config.Topics = []string{s.topic}
	}
	if config.GroupID == "" {
		config.GroupID = s.group
	}
	return config
}

func (s *groupScene) member(config consumer.Config) *consumer.Consumer {
	s.t.Helper()
	c, err := consumer.New(s.config(config))
	s.must(err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// start runs loop, which may end only with the test or with Close.
func (s *groupScene) start(loop func() error) {
	done := make(chan error, 1)
	go func() { done <- loop() }()
	s.t.Cleanup(func() {
		if err := <-done; err != nil && !errors.Is(err, consumer.ErrClosed) {
			s.t.Errorf("a member stopped: %v", err)
		}
	})
}

func (s *groupScene) run(config consumer.Config, f consumer.HandlerFunc) *consumer.Consumer {
	c := s.member(config)
	s.start(func() error { return c.Run(s.ctx, f) })
	return c
}

func (s *groupScene) fetch(c *consumer.Consumer, n int) (messages []*consumer.Message) {
	s.t.Helper()
	for range n {
		m, err := c.Fetch(s.ctx)
		s.must(err)
		messages = append(messages, m)
	}
	return messages
}

// scan returns the committed messages of a topic.
func (s *groupScene) scan(topic string) (messages []*consumer.Message) {
	s.t.Helper()
	for m, err := range consumer.Scan(s.ctx, s.config(consumer.Config{FetchBytes: 1 << 10}), consumer.Range{Topic: topic}) {
		s.must(err)
		messages = append(messages, m.Message)
	}
	return messages
}

// await returns when c is closed, or the test is over.
func (s *groupScene) await(c <-chan struct{}) {
	select {
	case <-c:
	case <-s.ctx.Done():
	}
}

func (s *groupScene) franz(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.Addrs()...), kgo.DefaultProduceTopic(s.topic))...)
	s.must(err)
	s.t.Cleanup(client.Close)
	return client
}

// setOffset commits for partition 0 as another client does, while the group is empty.
func (s *groupScene) setOffset(offset int64, metadata string) {
	s.t.Helper()
	s.Coordinator(s.t, s.group)
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = s.group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: s.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1, Metadata: &metadata}},
	}}
	resp, err := req.RequestWith(s.ctx, s.franz(kgo.MaxVersions(kversion.V3_5_0()))) // which names topics
	s.must(err)
	s.must(wire.Error(resp.Topics[0].Partitions[0].ErrorCode))
}

// until polls for a state that announces itself to nobody.
func (s *groupScene) until(what string, reached func() bool) {
	s.t.Helper()
	for pause := retry.New(5*time.Millisecond, 100*time.Millisecond); !reached(); {
		if pause.Wait(s.ctx) != nil {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *groupScene) awaitNoLag() {
	s.t.Helper()
	c := s.member(consumer.Config{})
	s.until("the lag is 0", func() bool {
		lag, err := c.Lag(s.ctx)
		s.must(err)
		for _, behind := range lag {
			if behind > 0 {
				return false
			}
		}
		return len(lag) > 0
	})
}

func (s *groupScene) wantOffset(want int64) {
	s.t.Helper()
	if got := s.Committed(s.t, s.group, s.topic)[0]; got != want {
		s.t.Fatalf("the group's offset is %d, want %d", got, want)
	}
}
