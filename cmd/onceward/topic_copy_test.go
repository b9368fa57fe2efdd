package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/producer"
)

func TestCopyCommandsSayWhatTheyDidAndWhatBecomesOfKeys(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), brokertest.New(t)
	if err := cluster.CreateTopic(ctx, "src", 6); err != nil {
		t.Fatal(err)
	}
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = p.Close() }()
	for i := range 20 {
		if err := p.Send(ctx, kafka.Message{Topic: "src", Key: fmt.Append(nil, i)}); err != nil {
			t.Fatal(err)
		}
	}
	run := func(line, want string) {
		t.Helper()
		said, _, err := onceward(t, "", strings.Fields("topic "+line+" --brokers "+strings.Join(cluster.Addrs(), ","))...)
		if err != nil {
			said = "error: " + err.Error()
		}
		if !strings.Contains(said, want) {
			t.Errorf("%s said %q, want %q in it", line, said, want)
		}
	}
	run("repartition src wide --partitions 9 --hash fnv1a --compression zstd", "Copied 20 messages from src (6 partitions) to wide (9), 20 in this run.")
	run("repartition src wide --partitions 9 --hash fnv1a --json",
		`{"source":"src","destination":"wide","source_partitions":6,"partitions":9,"messages":20,"earlier_messages":20,"offsets_left":0,"keys_stay":true}`)
	run("repartition src wide --partitions 9", "another hash")
	run("coalesce src three --partitions 3", "3 divides 6")
	run("coalesce src four --partitions 4", "4 does not divide 6")
	run("coalesce src four", "error: give --partitions")
	run("coalesce src --partitions 2", "error: DST is missing")
	run("repartition src x --partitions 2 --hash md5", `error: --hash is "md5"`)
	run("repartition src x --partitions 2 --compression rar", `error: --compression is "rar"`)

	for m, err := range consumer.Scan(ctx, consumer.Config{Brokers: cluster.Addrs(), GroupID: "reader"}, consumer.Range{Topic: "wide"}) {
		if err != nil {
			t.Fatal(err)
		}
		if home := new(kafka.Hash).Balance(m.Message.Message, 0, 1, 2, 3, 4, 5, 6, 7, 8); m.Partition != home {
			t.Errorf("key %s is in partition %d, and kafka.Hash puts it in %d", m.Key, m.Partition, home)
		}
	}
	if err := p.Send(ctx, kafka.Message{Topic: "three"}); err != nil {
		t.Fatal(err)
	}
	run("coalesce src three --partitions 3", "add --allow-foreign")
	run("coalesce src three --partitions 3 --allow-foreign", "0 in this run")
}

func TestCopyStatusShowsHowFarItIs(t *testing.T) {
	if got, want := copyStatus(&repartition.Progress{Messages: 20, Read: 25, Left: 75}, false), "20 messages copied; 25%, 75 offsets to go"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
