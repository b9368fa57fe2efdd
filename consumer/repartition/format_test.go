package repartition_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/producer"
)

func TestProgressKeepsItsStoredForm(t *testing.T) {
	r := newRig(t, 2, nil)
	r.put(producer.Config{Balancer: asAddressed}, kafka.Message{Topic: "src"}, kafka.Message{Topic: "src"})
	for _, c := range []struct {
		method    string
		run       func(context.Context, repartition.Config) (repartition.Progress, error)
		placement uint32
		keyless   int
		written   [2]int64
	}{
		{"repartition", repartition.Shuffle, 3451521088, 2, [2]int64{1, 1}},
		{"coalesce", repartition.Coalesce, 1462893433, 0, [2]int64{2, 0}},
	} {
		config := r.config(2)
		config.Destination = c.method
		_, err := c.run(r.ctx, config)
		r.must(err)
		r.must(r.client.Refresh(r.ctx, "src", c.method))

		asked := append(group.Partitions("src", 2), group.Partitions(c.method, 2)...)
		stored, err := group.Offsets(r.ctx, r.client, quiet, "onceward-copy-"+c.method, asked, true)
		r.must(err)
		plan := fmt.Sprintf(`{"version":1,"method":%q,"source":"src","source_id":"%x","source_partitions":2,"destination_id":"%x","partitions":2,"placement":%d}`,
			c.method, r.client.Topic("src").ID, r.client.Topic(c.method).ID, c.placement)
		if diff := cmp.Diff(group.Checkpoints{
			asked[0]: {Offset: 2, Epoch: stored[asked[0]].Epoch, Metadata: fmt.Sprintf(`{"offset":2,"messages":2,"keyless":%d}`, c.keyless)},
			asked[1]: {Offset: 0, Epoch: -1, Metadata: `{"offset":0,"messages":0,"keyless":0}`},
			asked[2]: {Offset: c.written[0], Epoch: -1, Metadata: plan},
			asked[3]: {Offset: c.written[1], Epoch: -1},
		}, stored); diff != "" {
			t.Errorf("%s: %s", c.method, diff)
		}
	}
}
