package clients_test

import (
	"errors"
	"testing"

	"github.com/IBM/sarama"
)

func (r rig) saramaAdmin(config *sarama.Config) sarama.ClusterAdmin {
	r.Helper()
	admin, err := sarama.NewClusterAdmin(r.Addrs(), config)
	r.must(err)
	r.Cleanup(func() { r.must(admin.Close()) })
	return admin
}

func TestSaramaAdministersTopics(t *testing.T) {
	eachSarama(t, func(r rig, config func() *sarama.Config) {
		admin := r.saramaAdmin(config())
		if brokers, controller, err := admin.DescribeCluster(); err != nil || len(brokers) != 3 || controller < 1 {
			r.Errorf("%d brokers, controller %d, %v", len(brokers), controller, err)
		}
		detail := &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 3, ConfigEntries: map[string]*string{"retention.ms": new("86400000")}}
		r.must(admin.CreateTopic("stock", detail, false))
		if err := admin.CreateTopic("stock", detail, false); !errors.Is(err, sarama.ErrTopicAlreadyExists) {
			r.Errorf("the second creation: %v", err)
		}
		r.must(admin.CreatePartitions("stock", 3, nil, false))
		r.must(admin.IncrementalAlterConfig(sarama.TopicResource, "stock", map[string]sarama.IncrementalAlterConfigsEntry{
			"cleanup.policy": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("compact")},
		}, false))

		topics, err := admin.ListTopics()
		r.must(err)
		stock := topics["stock"]
		if stock.NumPartitions != 3 || stock.ReplicationFactor != 3 {
			r.Errorf("%+v", stock)
		}
		for name, want := range map[string]string{"retention.ms": "86400000", "cleanup.policy": "compact"} {
			if got := stock.ConfigEntries[name]; got == nil || *got != want {
				r.Errorf("%s is not %s in %v", name, want, stock.ConfigEntries)
			}
		}

		r.must(admin.DeleteTopic("stock"))
		if topics, err = admin.ListTopics(); err != nil || topics["stock"].NumPartitions != 0 || topics["orders"].NumPartitions != 4 {
			r.Errorf("after the deletion: %v, %v", topics, err)
		}
	})
}

func TestSaramaAdministersGroups(t *testing.T) {
	eachSarama(t, func(r rig, config func() *sarama.Config) {
		r.must(r.saramaProducer(config()).SendMessages(saramaMessages(orders("order"))))
		r.saramaGroupReads(config(), orders("order"))
		admin := r.saramaAdmin(config())
		if groups, err := admin.ListConsumerGroups(); err != nil || len(groups) != 1 || groups["billing"] != "consumer" {
			r.Errorf("the groups: %v, %v", groups, err)
		}
		described, err := admin.DescribeConsumerGroups([]string{"billing"})
		if r.must(err); described[0].State != "Empty" {
			r.Errorf("%+v", described[0])
		}

		offsets, err := admin.ListConsumerGroupOffsets("billing", nil)
		r.must(err)
		first := offsets.GetBlock("orders", 0).Offset
		r.must(admin.DeleteConsumerGroupOffset("billing", "orders", 0))
		if left := r.committedSum("billing"); first <= 0 || first+left != 200 {
			r.Errorf("the deleted offset was %d, and the others add up to %d", first, left)
		}

		r.must(admin.DeleteConsumerGroup("billing"))
		if groups, err := admin.ListConsumerGroups(); err != nil || len(groups) != 0 {
			r.Errorf("after the deletion: %v, %v", groups, err)
		}
	})
}
