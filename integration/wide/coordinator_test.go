package wide

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/onceward/onceward/producer"
)

const coordinatorCallers = 20

// BenchmarkGroups has n groups each commit 100 offsets, and reads them back after every node was killed.
func BenchmarkGroups(b *testing.B) {
	const partitions = 100
	tenfold(b, 500, func(b *testing.B, n int) {
		c := newCluster(b, setup{})
		c.createTopic(b, "orders", partitions)
		each := func(work func(client *kgo.Client, group string, offset int64) error) {
			together(b, coordinatorCallers, func(caller int) error {
				client, err := kgo.NewClient(kgo.SeedBrokers(c.addrs...), kgo.MaxVersions(kversion.V3_9_0()),
					kgo.RetryBackoffFn(func(int) time.Duration { return 5 * time.Millisecond }), kgo.RequestRetries(10_000))
				if err != nil {
					return err
				}
				defer client.Close()
				for i := caller; i < n && err == nil; i += coordinatorCallers {
					err = work(client, fmt.Sprint("group-", i), int64(i))
				}
				return err
			})
		}
		commit := func(client *kgo.Client, group string, offset int64) error {
			req, topic := kmsg.NewPtrOffsetCommitRequest(), kmsg.OffsetCommitRequestTopic{Topic: "orders"}
			for p := range int32(partitions) {
				topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p, Offset: offset})
			}
			req.Group, req.Topics = group, append(req.Topics, topic)
			resp, err := req.RequestWith(b.Context(), client)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		}
		fetch := func(client *kgo.Client, group string, offset int64) error {
			resp, err := (&kmsg.OffsetFetchRequest{Group: group}).RequestWith(b.Context(), client)
			if err == nil && (len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != partitions || resp.Topics[0].Partitions[0].Offset != offset) {
				return fmt.Errorf("%s has other offsets than it committed: %+v", group, resp)
			}
			return err
		}
		measure(b, n, func() {
			step(b, "commit", func() { each(commit) })
			stop(b, syscall.SIGKILL, c.nodes...)
			step(b, "start", func() { start(b, c.nodes...) })
			step(b, "fetch", func() { each(fetch) })
		})
		c.reportNodes(b)
	})
}

// BenchmarkTransactionalIDs has n ids each commit a transaction, and another after every node was killed.
func BenchmarkTransactionalIDs(b *testing.B) {
	tenfold(b, 100, func(b *testing.B, n int) {
		c, l := newCluster(b, setup{}), load{topic: "orders", n: 2 * n, size: small}
		c.createTopic(b, l.topic, 8)
		transact := func(first int) {
			together(b, coordinatorCallers, func(caller int) (err error) {
				for i := caller; i < n && err == nil; i += coordinatorCallers {
					p := c.producer(b, producer.Config{TransactionalID: fmt.Sprint("id-", i)})
					err = p.Transact(b.Context(), func(tx *producer.Tx) error { return tx.Send(b.Context(), l.message(first+i)) })
					err = errors.Join(err, p.Close())
				}
				return err
			})
		}
		measure(b, n, func() {
			step(b, "first", func() { transact(0) })
			stop(b, syscall.SIGKILL, c.nodes...)
			step(b, "start", func() { start(b, c.nodes...) })
			step(b, "second", func() { transact(n) })
		})
		c.reportNodes(b)
		c.verify(b, l)
	})
}
