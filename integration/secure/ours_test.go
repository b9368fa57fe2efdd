package secure_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/internal/tlstest"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/producer"
)

// lifetime leaves a request most of a second to reach a busy broker in time.
const lifetime = 3 * time.Second

func TestOurClients(t *testing.T) {
	t.Parallel()
	_, err := brokerproc.Build() // before any test's time runs
	must.Succeed(t, err)
	k := newKeys(t)
	t.Run("onceward", func(t *testing.T) {
		t.Parallel()
		sites := map[port]site{}
		for _, p := range ports {
			sites[p] = startOurs(t, k, p, lifetime)
		}
		tryOurClients(t, sites)
	})
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		tryOurClients(t, startKafka(t, k, lifetime))
	})
}

// tryOurClients runs its cases at once whatever -parallel says, since they mostly wait for sessions to end.
func tryOurClients(t *testing.T, sites map[port]site) {
	t.Run("refusals", func(t *testing.T) { refusals(t, sites) })
	var cases sync.WaitGroup
	for p, s := range sites {
		for _, mechanism := range s.mechanisms() {
			cases.Go(func() { t.Run(fmt.Sprint(p, " ", mechanism), func(t *testing.T) { stream(t, s, mechanism) }) })
		}
	}
	cases.Go(func() { t.Run("behind a long poll", func(t *testing.T) { behindALongPoll(t, sites[saslPlain]) }) })
	cases.Wait()
	t.Run("command", func(t *testing.T) { tryTheCommand(t, sites) })
}

// watch counts what happens on a Dialer's connections.
type watch struct {
	sasl.Mechanism
	dials, logins, hangUps atomic.Int64
}

func watched(d *kafka.Dialer) (*kafka.Dialer, *watch) {
	w := &watch{Mechanism: d.SASLMechanism}
	if d.DialFunc = w.dial; d.SASLMechanism != nil {
		d.SASLMechanism = w
	}
	return d, w
}

func (w *watch) renewals() int64 { return w.logins.Load() - w.dials.Load() }

func (w *watch) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	w.logins.Add(1)
	return w.Mechanism.Start(ctx)
}

func (w *watch) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	w.dials.Add(1)
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	return watchedConn{socket, w}, err
}

type watchedConn struct {
	net.Conn
	watch *watch
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.watch.hangUps.Add(1)
	}
	return n, err
}

// stream sends until both clients have renewed their logins, and the broker must never hang up.
func stream(t *testing.T, s site, mechanism string) {
	ctx, topic := wait.Context(t), s.topic(t)
	sending, sender := watched(s.dialer(t, mechanism))
	p, err := producer.New(producer.Config{Brokers: s.addrs, Dialer: sending, Logger: logTo(t)})
	must.Succeed(t, err)
	defer func() { must.Succeed(t, p.Close()) }()
	reading, reader := watched(s.dialer(t, mechanism))
	c, err := consumer.New(consumer.Config{Brokers: s.addrs, Dialer: reading, GroupID: topic, Topics: []string{topic}, Logger: logTo(t)})
	must.Succeed(t, err)
	defer func() { must.Succeed(t, c.Close()) }()

	const round = 5
	for n := 0; n == 0 || mechanism != "" && min(sender.renewals(), reader.renewals()) < 2; n += round {
		for i := range round {
			must.Succeed(t, p.SendAsync(ctx, kafka.Message{Topic: topic, Value: []byte(strconv.Itoa(n + i))}, func(_ kafka.Message, err error) {
				if err != nil {
					t.Error(err)
				}
			}))
			time.Sleep(10 * time.Millisecond) // the pace of the stream
		}
		for i := range round {
			m, err := c.Fetch(ctx)
			must.Succeed(t, err)
			if string(m.Value) != strconv.Itoa(n+i) {
				t.Fatalf("message %d is %s", n+i, m.Value)
			}
			must.Succeed(t, c.Commit(ctx, m))
		}
	}
	if sender.hangUps.Load()+reader.hangUps.Load() > 0 {
		t.Errorf("the broker hung up on the producer %d times, and on the consumer %d", sender.hangUps.Load(), reader.hangUps.Load())
	}
}

// Kafka would take up the second request only after the session's end.
func behindALongPoll(t *testing.T, s site) {
	topic := s.topic(t)
	d, w := watched(s.dialer(t, "PLAIN"))
	polled := false
	for _, addr := range s.addrs {
		conn, err := wire.Dial(wait.Context(t), d, addr)
		must.Succeed(t, err)
		defer conn.Close()
		from := kmsg.NewFetchRequestTopicPartition()
		poll := kmsg.NewPtrFetchRequest()
		poll.MinBytes, poll.MaxWaitMillis = 1, int32((lifetime + time.Second).Milliseconds())
		poll.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
		first := conn.Send(poll, time.Now().Add(time.Minute))
		_, err = conn.Request(wait.Context(t), kmsg.NewPtrMetadataRequest())
		must.Succeed(t, err)
		resp, err := first.Result()
		must.Succeed(t, err)
		polled = polled || resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode == 0
	}
	if !polled || w.renewals() == 0 {
		t.Errorf("no poll outlasted a session: %d renewals", w.renewals())
	}
}

func refusals(t *testing.T, sites map[port]site) {
	k, stranger := sites[ssl].keys, tlstest.NewAuthority(t)
	for name, tc := range map[string]struct {
		port   port
		dialer kafka.Dialer
		says   string
	}{
		"wrong PLAIN password": {saslPlain, kafka.Dialer{SASLMechanism: login(t, "PLAIN", user, "barley")}, "Authentication failed"},
		"wrong SCRAM password": {saslSSL, kafka.Dialer{TLS: k.authority.Client(nil), SASLMechanism: login(t, "SCRAM-SHA-512", user, "barley")}, "Authentication failed"},
		"unknown user":         {saslPlain, kafka.Dialer{SASLMechanism: login(t, "SCRAM-SHA-256", "bot", password)}, "Authentication failed"},
		"no login":             {saslPlain, kafka.Dialer{}, "set Dialer.SASLMechanism"},
		"needless login":       {ssl, kafka.Dialer{TLS: k.authority.Client(nil), SASLMechanism: login(t, "PLAIN", user, password)}, "takes no login"},
		"no TLS":               {ssl, kafka.Dialer{}, "set Dialer.TLS"},
		"untrusted broker":     {ssl, kafka.Dialer{TLS: stranger.Client(nil)}, "unknown authority"},
		"no certificate":       {mutual, kafka.Dialer{TLS: k.authority.Client(nil)}, "certificate"},
		"foreign certificate":  {mutual, kafka.Dialer{TLS: k.authority.Client(stranger.Issue(t, time.Hour))}, "certificate"},
		"expired certificate":  {mutual, kafka.Dialer{TLS: k.authority.Client(k.authority.Issue(t, -time.Hour))}, "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, addrs := wait.Context(t), sites[tc.port].addrs
			p, err := producer.New(producer.Config{Brokers: addrs, Dialer: &tc.dialer, Logger: logTo(t)})
			must.Succeed(t, err)
			defer func() { _ = p.Close() }()
			transactional, err := producer.New(producer.Config{Brokers: addrs, Dialer: &tc.dialer, TransactionalID: "till", Logger: logTo(t)})
			must.Succeed(t, err)
			defer func() { _ = transactional.Close() }()
			c, err := consumer.New(consumer.Config{Brokers: addrs, Dialer: &tc.dialer, GroupID: "billing", Topics: []string{"orders"}, Logger: logTo(t)})
			must.Succeed(t, err)
			defer func() { _ = c.Close() }()
			for call, err := range map[string]error{
				"Send":     p.Send(ctx, kafka.Message{Topic: "orders"}),
				"Transact": transactional.Transact(ctx, func(tx *producer.Tx) error { return tx.Send(ctx, kafka.Message{Topic: "orders"}) }),
				"Run":      c.Run(ctx, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return nil })),
			} {
				if said := fmt.Sprint(err); ctx.Err() != nil || !strings.Contains(said, tc.says) || strings.Contains(said, "barley") {
					t.Errorf("%s gave %v, want mention of %q", call, err, tc.says)
				}
			}
		})
	}
}
