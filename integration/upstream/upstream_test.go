package upstream

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/brokerproc"
)

const (
	kgo     = "github.com/twmb/franz-go/pkg/kgo"
	kafkaGo = "github.com/segmentio/kafka-go"
)

func startBroker(t *testing.T, flags ...string) (seeds string) {
	_, addrs := brokerproc.Run(t, append([]string{"--dir", t.TempDir()}, flags...)...)
	return strings.Join(addrs, ",")
}

// usersFile takes lines of the form NAME=PASSWORD.
func usersFile(t *testing.T, users ...string) string {
	name := filepath.Join(t.TempDir(), "users")
	if err := os.WriteFile(name, []byte(strings.Join(users, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestFranzGoOnThreeNodes(t *testing.T) {
	inNamespace(t, []string{kgo}, func() {
		open := startBroker(t, "--nodes", "3", "--listen", "127.0.0.1:9092")
		secured := startBroker(t, "--nodes", "3", "--listen", "127.0.0.1:9192", "--users-file", usersFile(t, "shop=open-sesame"))
		suite{
			pkg:     kgo,
			env:     []string{"KGO_SEEDS=" + open, "KGO_TEST_SCRAM_SEEDS=" + secured, "KGO_TEST_SCRAM=shop:open-sesame"},
			timeout: "9m",
			leftOut: kgoLeftOut,
			required: []string{
				"TestGroupETL/range", "TestGroupETL/cooperative-sticky", "TestGroupETL/cooperative-sticky/static",
				"TestTxnEtl/range", "TestTxnEtl/cooperative-sticky", "TestTxnEtl/cooperative-sticky/static", "TestSCRAMAuth",
			},
		}.run(t)
	})
}

// The suite has its addresses, host name, users and passwords built in. A node has
// one listener, so the address that demands a login is a second cluster.
func TestKafkaGoOnOneNode(t *testing.T) {
	inNamespace(t, []string{kafkaGo, kafkaGo + "/compress", kafkaGo + "/sasl", kafkaGo + "/topics"}, func() {
		startBroker(t, "--nodes", "1", "--listen", "127.0.0.1:9092", "--advertise", "localhost:9092",
			"--group.min.session.timeout.ms", "6000", "--group.initial.rebalance.delay.ms", "3000") // as in Kafka
		startBroker(t, "--nodes", "1", "--listen", "127.0.0.1:9093", "--advertise", "localhost:9093",
			"--users-file", usersFile(t, "adminplain=admin-secret", "adminscram256=admin-secret-256", "adminscram512=admin-secret-512"))
		// Told of a version from 3 on, the root package skips its tests of transactions, and gains none.
		const timeout, older, present = "4m", "KAFKA_VERSION=2.8.1", "KAFKA_VERSION=4.1.1"
		for _, s := range []suite{
			{pkg: kafkaGo, env: []string{older}, leftOut: kafkaGoLeftOut, required: []string{
				"TestConn", "TestReader", "TestWriter", "TestReaderConsumerGroup", "TestConsumerGroup", "TestDialerResolver", "TestClientAddOffsetsToTxn",
			}},
			{pkg: kafkaGo + "/compress", env: []string{present}, required: []string{"TestCompressedMessages"}},
			{pkg: kafkaGo + "/sasl", env: []string{present}, required: []string{"TestSASL"}},
			{pkg: kafkaGo + "/topics", env: []string{present}, required: []string{"TestListRe"}},
		} {
			s.timeout = timeout
			s.run(t)
		}
	})
}
