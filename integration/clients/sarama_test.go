package clients_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/google/go-cmp/cmp"
)

// eachSarama runs test with sarama's default version of the protocol, and with its newest.
func eachSarama(t *testing.T, test func(r rig, config func() *sarama.Config)) {
	t.Parallel()
	for _, version := range []sarama.KafkaVersion{sarama.DefaultVersion, sarama.MaxVersion} {
		t.Run(version.String(), func(t *testing.T) {
			test(newRig(t), func() *sarama.Config {
				c := sarama.NewConfig()
				c.Version, c.Producer.Return.Successes, c.Consumer.Offsets.Initial = version, true, sarama.OffsetOldest
				return c
			})
		})
	}
}

func idempotent(c *sarama.Config) *sarama.Config {
	c.Producer.Idempotent, c.Producer.RequiredAcks, c.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	return c
}

func (r rig) saramaProducer(config *sarama.Config) sarama.SyncProducer {
	r.Helper()
	p, err := sarama.NewSyncProducer(r.Addrs(), config)
	r.must(err)
	r.Cleanup(func() { r.must(p.Close()) })
	return p
}

func saramaMessages(lines []string) (messages []*sarama.ProducerMessage) {
	for _, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		messages = append(messages, &sarama.ProducerMessage{Topic: "orders", Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value)})
	}
	return messages
}

// collector marks what it passes on.
type collector chan<- string

func (collector) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (collector) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c collector) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		session.MarkMessage(m, "")
		select {
		case c <- string(m.Key) + ":" + string(m.Value):
		case <-session.Context().Done():
		}
	}
	return nil
}

// saramaGroupReads joins the group "billing", reads as many orders as wanted, and leaves.
func (r rig) saramaGroupReads(config *sarama.Config, want []string) {
	r.Helper()
	group, err := sarama.NewConsumerGroup(r.Addrs(), "billing", config)
	r.must(err)
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	lines, ended := make(chan string), make(chan error, 1)
	go func() { ended <- group.Consume(ctx, []string{"orders"}, collector(lines)) }()
	var got []string
	for len(got) < len(want) {
		select {
		case line := <-lines:
			got = append(got, line)
		case err := <-ended:
			r.Fatalf("the session ended after %d messages: %v", len(got), err)
		}
	}
	cancel()
	r.must(errors.Join(<-ended, group.Close()))
	if diff := cmp.Diff(byKey(want), byKey(got)); diff != "" {
		r.Errorf("the group read (-want +got):\n%s", diff)
	}
}

func TestSaramaProducesAndConsumesAsAGroup(t *testing.T) {
	eachSarama(t, func(r rig, config func() *sarama.Config) {
		var sent []string
		for codec := sarama.CompressionNone; codec <= sarama.CompressionZSTD; codec++ {
			c := config()
			c.Producer.Compression = codec
			r.must(r.saramaProducer(c).SendMessages(saramaMessages(orders(codec.String()))))
			sent = append(sent, orders(codec.String())...)
		}
		r.expectEveryCodec("orders")
		r.saramaGroupReads(config(), sent)

		r.must(r.saramaProducer(config()).SendMessages(saramaMessages(orders("later"))))
		r.saramaGroupReads(config(), orders("later"))
	})
}

func TestSaramaIdempotentRetryIsStoredOnce(t *testing.T) {
	eachSarama(t, func(r rig, config func() *sarama.Config) {
		p, sent := r.saramaProducer(idempotent(config())), orders("order")[:20]
		for i, m := range saramaMessages(sent) {
			if i == 10 {
				r.DropAcks(1)
			}
			_, _, err := p.SendMessage(m)
			r.must(err)
		}
		if stats := r.Stats(); stats.DroppedAcks != 1 || stats.DuplicateBatches != 1 {
			r.Errorf("%+v", stats)
		}
		r.saramaGroupReads(config(), sent)
	})
}

func TestSaramaTransactions(t *testing.T) {
	eachSarama(t, func(r rig, config func() *sarama.Config) {
		c := idempotent(config())
		c.Producer.Transaction.ID = "shop"
		p := r.saramaProducer(c)
		transact := func(kind string, offset int64, end func() error) {
			r.must(p.BeginTxn())
			r.must(p.SendMessages(saramaMessages(orders(kind))))
			r.must(p.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{"orders": {{Offset: offset}}}, "upstream"))
			r.must(end())
		}
		transact("aborted", 1, p.AbortTxn)
		transact("committed", 2, p.CommitTxn)
		transact("aborted", 3, p.AbortTxn)
		if offset := r.committedSum("upstream"); offset != 2 {
			r.Errorf("the committed offset is %d", offset)
		}
		c = config()
		c.Consumer.IsolationLevel = sarama.ReadCommitted
		r.saramaGroupReads(c, orders("committed"))
	})
}
