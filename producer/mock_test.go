package producer_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire/wiretest"
	"github.com/onceward/onceward/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topic = "orders"

// errHangUp, as an answer, drops the connection.
const errHangUp = kafka.Error(-100)

// arrival is a batch that has reached the mock and waits for the test's answer.
type arrival struct {
	partition int32
	stamp     record.Stamp
	values    string // joined by spaces
	size      int
	answer    chan<- kafka.Error
}

// mock is a cluster of two nodes whose every Produce answer comes from the test.
// Partition 0 starts on node 0, partition 1 on node 1, and so on in turn.
type mock struct {
	t        testing.TB
	brokers  []kmsg.MetadataResponseBroker
	dialer   *kafka.Dialer
	arrivals chan arrival
	accept   bool // answers at once and shows nothing

	mu      sync.Mutex
	topicID byte
	denials int // how many Metadata answers are yet to deny the topic
	leaders []int32
	epoch   int32
	ids     int64
	idError kafka.Error
	idEpoch int16
}

func newMock(t testing.TB, partitions int) *mock {
	m := &mock{t: t, arrivals: make(chan arrival), topicID: 1}
	m.brokers = []kmsg.MetadataResponseBroker{{NodeID: 0, Host: "mock", Port: 1}, {NodeID: 1, Host: "mock", Port: 2}}
	m.dialer = &kafka.Dialer{DialFunc: wiretest.InMemory(wiretest.Script{Answer: m.answer})}
	for i := range partitions {
		m.leaders = append(m.leaders, int32(i%2))
	}
	return m
}

func (m *mock) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
	m.epoch++
}

func (m *mock) answer(ctx context.Context, req kmsg.Request) kmsg.Response {
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		return m.produce(ctx, produce)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	metadata, ok := req.(*kmsg.MetadataRequest)
	if !ok {
		m.ids++
		return &kmsg.InitProducerIDResponse{ProducerID: m.ids, ProducerEpoch: m.idEpoch, ErrorCode: int16(m.idError)}
	}
	resp := &kmsg.MetadataResponse{Brokers: m.brokers}
	for _, asked := range metadata.Topics {
		t := kmsg.MetadataResponseTopic{Topic: asked.Topic, TopicID: [16]byte{m.topicID}}
		for i, leader := range m.leaders {
			t.Partitions = append(t.Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: leader, LeaderEpoch: m.epoch})
		}
		if m.denials > 0 {
			m.denials--
			t = kmsg.MetadataResponseTopic{Topic: asked.Topic, ErrorCode: int16(kafka.UnknownTopicOrPartition)}
		}
		resp.Topics = append(resp.Topics, t)
	}
	return resp
}

func (m *mock) produce(ctx context.Context, req *kmsg.ProduceRequest) kmsg.Response {
	if req.Acks != -1 {
		m.t.Errorf("acks is %d", req.Acks)
	}
	resp := &kmsg.ProduceResponse{}
	for _, t := range req.Topics {
		answers := kmsg.ProduceResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			var code kafka.Error
			if !m.accept {
				if code = m.ask(ctx, p); code == errHangUp {
					return nil
				}
			}
			answers.Partitions = append(answers.Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: int16(code), BaseOffset: 100})
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp
}

func (m *mock) ask(ctx context.Context, p kmsg.ProduceRequestTopicPartition) kafka.Error {
	batch := record.Batch(p.Records)
	answer := make(chan kafka.Error, 1)
	a := arrival{partition: p.Partition, stamp: batch.Stamp(), size: len(batch), values: strings.Join(valuesOf(m.t, batch), " "), answer: answer}
	for arrivals := m.arrivals; ; arrivals = nil {
		select {
		case arrivals <- a:
		case code := <-answer:
			return code
		case <-ctx.Done():
			return errHangUp
		}
	}
}

func valuesOf(t testing.TB, batch record.Batch) (values []string) {
	var r record.Reader
	r.Reset(batch)
	for rec := (record.Record{}); r.Next(&rec); {
		values = append(values, string(rec.Value))
	}
	if batch.Verify() != nil || batch.CheckFresh() != nil {
		t.Errorf("bad batch %x", batch)
	}
	return values
}

// expect waits for the next batch and checks its values.
func (m *mock) expect(values string) arrival {
	m.t.Helper()
	a := receive(m.t, m.arrivals)
	if a.values != values {
		m.t.Fatalf("the broker got %q, want %q", a.values, values)
	}
	return a
}

func (m *mock) producer(config producer.Config) *producer.Producer {
	config.Brokers, config.Dialer = []string{fmt.Sprint(m.brokers[0].Host, ":", m.brokers[0].Port)}, m.dialer
	return newProducer(m.t, config)
}

func newProducer(t testing.TB, config producer.Config) *producer.Producer {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	p, err := producer.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

// receive turns a hang into a failure that names its line.
func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func message(key, value string) kafka.Message {
	return kafka.Message{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

// keyFor returns a key that belongs on the given partition.
func keyFor(partition, of int) string {
	numbers := make([]int, of)
	for i := range numbers {
		numbers[i] = i
	}
	key := []byte{'a'}
	for (kafka.Murmur2Balancer{}).Balance(kafka.Message{Key: key}, numbers...) != partition {
		key[0]++
	}
	return string(key)
}

// async queues a message and returns where its result will be.
func async(ctx context.Context, t testing.TB, p *producer.Producer, msg kafka.Message) <-chan error {
	t.Helper()
	result := make(chan error, 2) // a second call would show
	if err := p.SendAsync(ctx, msg, func(_ kafka.Message, err error) { result <- err }); err != nil {
		t.Fatal(err)
	}
	return result
}

func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}
