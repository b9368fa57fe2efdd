package clients_test

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/onceward/onceward/integration/kafkatest"
)

//go:embed Tools.java
var toolsSource []byte

// toolClasses has the class that each of Kafka's scripts starts.
var toolClasses = map[string]string{
	"kafka-topics":              "org.apache.kafka.tools.TopicCommand",
	"kafka-configs":             "kafka.admin.ConfigCommand",
	"kafka-consumer-groups":     "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-get-offsets":         "org.apache.kafka.tools.GetOffsetShell",
	"kafka-delete-records":      "org.apache.kafka.tools.DeleteRecordsCommand",
	"kafka-transactions":        "org.apache.kafka.tools.TransactionsCommand",
	"kafka-leader-election":     "org.apache.kafka.tools.LeaderElectionCommand",
	"kafka-broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
	"kafka-console-producer":    "org.apache.kafka.tools.ConsoleProducer",
	"kafka-console-consumer":    "org.apache.kafka.tools.consumer.ConsoleConsumer",
}

// toolbox runs Kafka's tools, one at a time.
type toolbox struct {
	rig
	commands io.Writer
	answers  *bufio.Reader
}

func (r rig) toolbox() toolbox {
	cmd := kafkatest.Java(r.T, toolsSource)
	in, err := cmd.StdinPipe()
	r.must(err)
	out, err := cmd.StdoutPipe()
	r.must(err)
	r.must(cmd.Start())
	context.AfterFunc(r.ctx, func() { _ = cmd.Process.Kill() })
	r.Cleanup(func() { _ = cmd.Wait() }) // which reports the kill
	return toolbox{r, in, bufio.NewReader(out)}
}

// try takes a command line without --bootstrap-server. In the output, one space stands for any.
func (b toolbox) try(command string, input ...string) (status int, output string) {
	b.Helper()
	words := strings.Fields(command)
	_, err := fmt.Fprintf(b.commands, "%s\t%x\t--bootstrap-server\t%s\t%s\n",
		toolClasses[words[0]], strings.Join(input, "\n"), strings.Join(b.Addrs(), ","), strings.Join(words[1:], "\t"))
	b.must(err)
	var encoded string
	_, err = fmt.Fscanln(b.answers, &status, &encoded)
	b.must(err)
	_, _ = fmt.Sscanf(encoded, "x%x", &output) // which fails on no output
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for i, line := range lines {
		lines[i] = strings.Join(strings.Fields(line), " ")
	}
	return status, strings.Join(lines, "\n")
}

func (b toolbox) run(command string, input ...string) string {
	b.Helper()
	status, output := b.try(command, input...)
	if status != 0 {
		b.Fatalf("%s ended with status %d:\n%s", command, status, output)
	}
	return output
}

// expect demands that each pattern match whole lines of the output.
func (b toolbox) expect(command string, patterns ...string) {
	b.Helper()
	output := b.run(command)
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(output) {
			b.Errorf("%s printed no line like %q:\n%s", command, pattern, output)
		}
	}
}

func (b toolbox) expectOnly(command string, lines ...string) {
	b.Helper()
	expectSame(b.T, command, strings.FieldsFunc(b.run(command), func(r rune) bool { return r == '\n' }), lines)
}

func (b toolbox) expectFailure(command string) {
	b.Helper()
	if status, output := b.try(command); status == 0 {
		b.Errorf("%s succeeded:\n%s", command, output)
	}
}
