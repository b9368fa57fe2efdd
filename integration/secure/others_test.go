package secure_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/kafkatest"
)

// Each of these writes "hello" to a topic and returns what it reads there.
var otherClients = map[string]func(t *testing.T, s site, mechanism, topic string) string{
	"franz-go": viaFranzGo, "kafka-go": viaKafkaGo, "kcat": viaKcat,
}

func TestOtherClients(t *testing.T) {
	t.Parallel()
	k := newKeys(t)
	for _, p := range ports {
		t.Run(string(p), func(t *testing.T) {
			s := startOurs(t, k, p, time.Hour)
			for name, roundTrip := range otherClients {
				for _, mechanism := range s.mechanisms() {
					t.Run(name+" "+mechanism, func(t *testing.T) {
						if got := roundTrip(t, s, mechanism, s.topic(t)); got != "hello" {
							t.Errorf("read %q", got)
						}
					})
				}
			}
		})
	}
}

func viaFranzGo(t *testing.T, s site, mechanism, topic string) string {
	options := []kgo.Opt{kgo.SeedBrokers(s.addrs...), kgo.ConsumeTopics(topic), kgo.DialTLSConfig(s.dialer(t, "").TLS)}
	if mechanism != "" {
		options = append(options, kgo.SASL(map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
			"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
			"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		}[mechanism]))
	}
	client, err := kgo.NewClient(options...)
	must.Succeed(t, err)
	defer client.Close()
	must.Succeed(t, client.ProduceSync(wait.Context(t), &kgo.Record{Topic: topic, Value: []byte("hello")}).FirstErr())
	fetched := client.PollRecords(wait.Context(t), 1)
	must.Succeed(t, fetched.Err())
	return string(fetched.Records()[0].Value)
}

func viaKafkaGo(t *testing.T, s site, mechanism, topic string) string {
	d := s.dialer(t, mechanism)
	transport := &kafka.Transport{TLS: d.TLS, SASL: d.SASLMechanism}
	defer transport.CloseIdleConnections()
	writer := &kafka.Writer{Addr: kafka.TCP(s.addrs...), Topic: topic, Transport: transport, BatchSize: 1, RequiredAcks: kafka.RequireAll}
	must.Succeed(t, writer.WriteMessages(wait.Context(t), kafka.Message{Value: []byte("hello")}))
	must.Succeed(t, writer.Close())
	conn, err := d.DialLeader(wait.Context(t), "tcp", s.addrs[0], topic, 0)
	must.Succeed(t, err)
	defer func() { _ = conn.Close() }()
	m, err := conn.ReadMessage(1 << 10)
	must.Succeed(t, err)
	return string(m.Value)
}

// protocol is Kafka's security.protocol.
func (s site) protocol() string {
	if s.port == mutual {
		return "SSL"
	}
	return string(s.port)
}

func viaKcat(t *testing.T, s site, mechanism, topic string) string {
	args := []string{"-b", strings.Join(s.addrs, ","), "-t", topic, "-X", "security.protocol=" + s.protocol(), "-X", "ssl.ca.location=" + s.authority.CertFile}
	if s.port == mutual {
		args = append(args, "-X", "ssl.certificate.location="+s.client.CertFile, "-X", "ssl.key.location="+s.client.KeyFile)
	}
	if mechanism != "" {
		args = append(args, "-X", "sasl.mechanism="+mechanism, "-X", "sasl.username="+user, "-X", "sasl.password="+password)
	}
	kcat := func(more ...string) string {
		cmd := exec.CommandContext(wait.Context(t), "kcat", slices.Concat(args, more)...)
		cmd.Stdin, cmd.Stderr = strings.NewReader("hello"), t.Output()
		out, err := cmd.Output()
		must.Succeed(t, err)
		return strings.TrimSpace(string(out))
	}
	kcat("-P")
	return kcat("-C", "-c", "1", "-q")
}

// reachable is as much of a Cluster as the Java clients use.
type reachable struct {
	kafkatest.Cluster
	addrs []string
}

func (r reachable) Addrs() []string { return r.addrs }

func TestJava(t *testing.T) {
	t.Parallel()
	k := newKeys(t)
	trust := []string{"ssl.truststore.type=PEM", "ssl.truststore.location=" + k.authority.CertFile}
	loginBy := func(mechanism, module string) []string {
		return append([]string{
			"security.protocol=SASL_SSL", "sasl.mechanism=" + mechanism,
			fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", module, user, password),
		}, trust...)
	}
	hello := []kafka.Message{{Value: []byte("hello")}}

	s := startOurs(t, k, mutual, 0)
	kafkatest.JavaProduce(t, reachable{addrs: s.addrs}, s.topic(t), hello,
		append([]string{"security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.location=" + k.client.BothFile}, trust...)...)

	// The member must outlast a session, to read what is sent only then.
	s = startOurs(t, k, saslSSL, lifetime)
	topic, joined, read := s.topic(t), make(chan struct{}, 16), make(chan kafka.Message, 16)
	leave := kafkatest.JavaMember{
		Group: "billing", Topic: topic, Assignor: kafkatest.JavaRange, Settings: loginBy("SCRAM-SHA-512", "scram.ScramLoginModule"),
		Owns: func([]int) { joined <- struct{}{} }, Read: func(m kafka.Message) { read <- m },
	}.Join(t, reachable{addrs: s.addrs})
	defer leave()
	wait.Receive(t, joined)
	time.Sleep(lifetime)
	kafkatest.JavaProduce(t, reachable{addrs: s.addrs}, topic, hello, loginBy("PLAIN", "plain.PlainLoginModule")...)
	if m := wait.Receive(t, read); string(m.Value) != "hello" {
		t.Errorf("read %q", m.Value)
	}
}
