package clients_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkasTools(t *testing.T) {
	b := newRig(t).toolbox()
	for _, part := range []struct {
		name string
		test func(toolbox)
	}{
		{"topics", testTopics}, {"configs", testConfigs}, {"console and offsets", testConsole},
		{"groups", testGroups}, {"transactions", testTransactions}, {"elections", testElections},
	} {
		t.Run(part.name, func(t *testing.T) {
			b := b
			b.T = t
			part.test(b)
		})
	}
}

func testTopics(b toolbox) {
	b.expectOnly("kafka-topics --create --topic stock --partitions 2 --replication-factor 3 --config cleanup.policy=compact", "Created topic stock.")
	b.expectFailure("kafka-topics --create --topic stock")
	b.expectFailure("kafka-topics --create --topic wide --replication-factor 4")
	b.expectOnly("kafka-topics --list --exclude-internal", "orders", "stock")
	b.run("kafka-topics --alter --topic stock --partitions 3")
	b.expectFailure("kafka-topics --alter --topic stock --partitions 1")
	b.expect("kafka-topics --describe --topic stock",
		`Topic: stock TopicId: \S{22} PartitionCount: 3 ReplicationFactor: 3 Configs: .*cleanup.policy=compact.*`,
		`Topic: stock Partition: 2 Leader: \d Replicas: \d,\d,\d Isr: \d,\d,\d .*`)
	b.expectOnly("kafka-topics --describe --unavailable-partitions")
	b.run("kafka-topics --delete --topic stock")
	b.expectOnly("kafka-topics --list --exclude-internal", "orders")
	b.expectFailure("kafka-topics --describe --topic stock")
	b.expect("kafka-broker-api-versions", `\S+ \(id: 3 .*`, `Produce\(0\): 0 to \d+ \[usable: \d+\],`)
}

func testConfigs(b toolbox) {
	const configs, title = "kafka-configs --entity-type topics --entity-name orders ", "Dynamic configs for topic orders are:"
	b.expectOnly(configs+"--describe", title)
	b.run(configs + "--alter --add-config retention.ms=86400000,min.insync.replicas=1,cleanup.policy=[compact,delete]")
	b.expect(configs+"--describe", "retention.ms=86400000 .*", "min.insync.replicas=1 .*",
		"cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete.*")
	b.expectFailure(configs + "--alter --add-config retention.ms=soon")
	b.run(configs + "--alter --delete-config retention.ms,min.insync.replicas,cleanup.policy")
	b.expectOnly(configs+"--describe", title)
	b.expect(configs+"--describe --all", "retention.ms=-1 .*", "min.insync.replicas=2 .*", "unclean.leader.election.enable=false .*")
	b.expect("kafka-configs --entity-type brokers --entity-name 2 --describe --all", "All configs for broker 2 are:", `replica.lag.time.max.ms=\d+ .*`)
	b.expect("kafka-configs --entity-type brokers --describe", "Dynamic configs for broker 1 are:", "Dynamic configs for broker 3 are:")
}

func testConsole(b toolbox) {
	b.must(b.CreateTopic(b.ctx, "notes", 1))
	sent := orders("note")
	b.run("kafka-console-producer --topic notes --property parse.key=true --property key.separator=:", sent...)
	if read := b.run("kafka-console-consumer --topic notes --from-beginning --max-messages 200 --property print.key=true --property key.separator=:"); read != strings.Join(sent, "\n") {
		b.Errorf("the console consumer read:\n%s", read)
	}
	b.expectOnly("kafka-get-offsets --topic notes", "notes:0:200")
	b.expectOnly("kafka-get-offsets --topic notes --time 1", "notes:0:0")

	plan := filepath.Join(b.TempDir(), "plan.json")
	b.must(os.WriteFile(plan, []byte(`{"version": 1, "partitions": [{"topic": "notes", "partition": 0, "offset": 50}]}`), 0o600))
	b.expect("kafka-delete-records --offset-json-file "+plan, "partition: notes-0 low_watermark: 50")
	b.expectOnly("kafka-get-offsets --topic notes --time earliest", "notes:0:50")
}

func testGroups(b toolbox) {
	const groups, describe = "kafka-consumer-groups ", "kafka-consumer-groups --group audit --describe"
	b.must(b.CreateTopic(b.ctx, "events", 1))
	b.run("kafka-console-producer --topic events", "a", "b", "c", "d", "e")
	b.expectOnly("kafka-console-consumer --topic events --group audit --from-beginning --max-messages 2", "a", "b")
	b.expect(groups+"--list", "audit")
	b.expect(describe, "audit events 0 2 5 3 - - -")

	b.expect(groups+"--group audit --reset-offsets --topic events --shift-by 2 --execute", "audit events 0 4")
	b.expectOnly("kafka-console-consumer --topic events --group audit --max-messages 1", "e")
	b.expect(groups+"--group audit --reset-offsets --all-topics --to-datetime 2020-01-01T00:00:00.000 --execute", "audit events 0 0")

	member := b.franz(kgo.ConsumerGroup("audit"), kgo.ConsumeTopics("events"), kgo.ClientID("auditor"), kgo.DisableAutoCommit())
	b.must(member.PollFetches(b.ctx).Err())
	b.expect(describe, `audit events 0 0 5 5 auditor-\S+ /127.0.0.1 auditor`)
	b.expect(describe+" --state", `audit 127.0.0.1:\d+ \(\d\) cooperative-sticky Stable 1`)
	b.expect(describe+" --members", `audit auditor-\S+ /127.0.0.1 auditor 1`)
	b.expect(groups+"--list --state Stable", "audit Stable")
	b.expect(groups+"--group audit --delete", ".*GroupNotEmptyException.*")
	b.expect(groups+"--group audit --delete-offsets --topic events", "events 0 Error: .*subscribed.*")
	b.must(member.LeaveGroupContext(b.ctx))

	b.expect(groups+"--group audit --reset-offsets --topic orders:1 --to-latest --execute", "audit orders 1 0")
	b.expect(groups+"--group audit --delete-offsets --topic events", "events 0 Successful")
	b.expectOnly(describe, "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID", "audit orders 1 0 0 0 - - -")
	b.expect(groups+"--group audit --delete", `Deletion of requested consumer groups \('audit'\) was successful.`)
	if list := b.run(groups + "--list"); strings.Contains(list, "audit") {
		b.Errorf("the groups after the deletion:\n%s", list)
	}
}

func testTransactions(b toolbox) {
	b.must(b.CreateTopic(b.ctx, "bills", 1))
	writer := b.franz(kgo.TransactionalID("biller"))
	b.must(writer.BeginTransaction())
	b.must(writer.ProduceSync(b.ctx, &kgo.Record{Topic: "bills", Value: []byte("undecided")}).FirstErr())
	id, epoch, err := writer.ProducerID(b.ctx)
	b.must(err)

	b.expect("kafka-transactions list", fmt.Sprintf(`biller \d %d Ongoing`, id))
	b.expect("kafka-transactions describe --transactional-id biller", fmt.Sprintf(`\d biller %d %d Ongoing 40000 \d+ \d+ bills-0`, id, epoch))
	b.expect("kafka-transactions describe-producers --topic bills --partition 0", fmt.Sprintf(`%d %d -1 0 \d+ 0`, id, epoch))
	b.run("kafka-transactions abort --topic bills --partition 0 --start-offset 0")
	b.expect("kafka-transactions list", fmt.Sprintf(`biller \d %d CompleteAbort`, id))
	b.run("kafka-transactions forceTerminateTransaction --transactionalId biller")
	b.expect("kafka-transactions list", fmt.Sprintf(`biller \d %d Empty`, id))
	b.run("kafka-console-producer --topic bills", "plain")
	b.expectOnly("kafka-console-consumer --topic bills --from-beginning --max-messages 1 --isolation-level read_committed", "plain")
}

func testElections(b toolbox) {
	b.run("kafka-topics --create --topic placed --replica-assignment 2:3:1")
	b.heal()
	b.Kill(2)
	_, err := b.Leader(b.ctx, "placed", 0)
	b.must(err)
	b.heal()
	b.expect("kafka-leader-election --election-type preferred --topic placed --partition 0", "Successfully completed .*placed-0")
	b.expect("kafka-topics --describe --topic placed", `Topic: placed Partition: 0 Leader: 2 Replicas: 2,3,1 .*`)
	b.expectFailure("kafka-leader-election --election-type preferred --topic placed --partition 1")
}
