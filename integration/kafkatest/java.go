package kafkatest

import (
	"bufio"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/service"
)

//go:embed Client.java
var javaSource []byte

// The assignors of the Java consumer.
const (
	JavaRange             = "org.apache.kafka.clients.consumer.RangeAssignor"
	JavaRoundRobin        = "org.apache.kafka.clients.consumer.RoundRobinAssignor"
	JavaSticky            = "org.apache.kafka.clients.consumer.StickyAssignor"
	JavaCooperativeSticky = "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
)

// Java returns a command that runs a program of one source file with Kafka's jars.
func Java(t testing.TB, source []byte, args ...string) *exec.Cmd {
	t.Helper()
	classpath, err := service.KafkaClasspath()
	must.Succeed(t, err)
	file := filepath.Join(t.TempDir(), "Main.java")
	must.Succeed(t, os.WriteFile(file, source, 0o600))
	cmd := exec.Command("java", append([]string{
		"-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", classpath, file,
	}, args...)...)
	cmd.Stderr = t.Output()
	service.DieWithParent(cmd)
	return cmd
}

func java(t testing.TB, c Cluster, role, topic string, settings []string) *exec.Cmd {
	t.Helper()
	return Java(t, javaSource, append([]string{role, topic, "bootstrap.servers=" + strings.Join(c.Addrs(), ",")}, settings...)...)
}

// JavaProduce sends the keys and values of messages with Apache Kafka's producer,
// given settings such as "compression.type=lz4". It returns copies that say where they are stored.
func JavaProduce(t testing.TB, c Cluster, topic string, messages []kafka.Message, settings ...string) []kafka.Message {
	t.Helper()
	var input strings.Builder
	for _, m := range messages {
		fmt.Fprintln(&input, encode(m.Key), encode(m.Value))
	}
	cmd := java(t, c, "produce", topic, settings)
	cmd.Stdin = strings.NewReader(input.String())
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("the Java producer: %v", err)
	}
	stored, results := slices.Clone(messages), strings.NewReader(string(out))
	for i := range stored {
		stored[i].Topic = topic
		_, err := fmt.Fscanln(results, &stored[i].Partition, &stored[i].Offset)
		must.Succeed(t, err)
	}
	return stored
}

// JavaMember describes Apache Kafka's consumer as a member of a classic group.
// It starts at the earliest offset, and commits what it has reported.
type JavaMember struct {
	Group, Topic string
	// Assignor is one of the constants, such as JavaRange.
	Assignor string
	// Settings, such as "client.id=b", come after the defaults and so replace them.
	Settings []string
	// Owns gets all of its partitions, whenever a rebalance gives or takes.
	// Read gets each record. Both are required, and run on one goroutine.
	Owns func(partitions []int)
	Read func(m kafka.Message)
}

// Join starts the member without waiting for it. It leaves the group when the
// test ends or leave is called, which returns after the last callback.
func (m JavaMember) Join(t testing.TB, c Cluster) (leave func()) {
	t.Helper()
	cmd := java(t, c, "member", m.Topic, append([]string{
		"group.id=" + m.Group, "group.protocol=classic", "partition.assignment.strategy=" + m.Assignor,
		"auto.offset.reset=earliest", "auto.commit.interval.ms=100", "heartbeat.interval.ms=100",
	}, m.Settings...))
	in, err := cmd.StdinPipe()
	must.Succeed(t, err)
	out, err := cmd.StdoutPipe()
	must.Succeed(t, err)
	must.Succeed(t, cmd.Start())
	var reader sync.WaitGroup
	reader.Go(func() {
		// A bufio.Scanner would limit the size of a record.
		for lines := bufio.NewReader(out); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				break
			}
			if err := m.report(line); err != nil {
				t.Errorf("the Java member said %q: %v", line, err)
			}
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("the Java member: %v", err)
		}
	})
	leave = func() {
		_ = in.Close() // which fails only if it is closed
		reader.Wait()
	}
	t.Cleanup(leave)
	return leave
}

func (m JavaMember) report(line string) error {
	if list, ok := strings.CutPrefix(line, "owns "); ok {
		var partitions []int
		for field := range strings.FieldsSeq(list) {
			partition, err := strconv.Atoi(field)
			if err != nil {
				return err
			}
			partitions = append(partitions, partition)
		}
		m.Owns(partitions)
		return nil
	}
	record := kafka.Message{Topic: m.Topic}
	var key, value string
	_, err := fmt.Sscanf(line, "record %d %d %s %s", &record.Partition, &record.Offset, &key, &value)
	if err = errors.Join(err, decode(key, &record.Key), decode(value, &record.Value)); err == nil {
		m.Read(record)
	}
	return err
}

func encode(bytes []byte) string {
	if bytes == nil {
		return "null"
	}
	return "x" + hex.EncodeToString(bytes)
}

func decode(text string, to *[]byte) (err error) {
	if text != "null" {
		*to, err = hex.DecodeString(strings.TrimPrefix(text, "x"))
	}
	return err
}
