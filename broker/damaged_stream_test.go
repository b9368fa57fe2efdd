package broker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/record"
)

// The leader finds the damage only after the follower has stored most of that batch.
func TestFollowerOutlastsDamageInTheMiddleOfItsAnswer(t *testing.T) {
	const setAside = "topics/" + topic + "-0.*/*.cut"
	r := newRig(t, brokertest.Durable)
	behind := r.leader()
	r.Kill(behind)
	r.settle()
	values := r.fillLarge()
	leader := r.leader()
	first := record.Batch(ask[*kmsg.FetchResponse](r, leader, fetchRequest(0, anyEpoch)).Topics[0].Partitions[0].RecordBatches)
	if first.LeaderEpoch() == 0 {
		t.Fatal("in epoch 0 a stored checksum is the same as one that is sent")
	}
	r.expectLog(values...)

	r.must(r.Damage(leader, topic, 0, int64(len(values)-1)))
	r.restart()
	r.until(func() bool { return len(r.files(leader, setAside)) > 0 })
	r.settle()
	r.expectReplicas(values...)
	if cut := r.files(behind, setAside); len(cut) > 0 {
		t.Errorf("the follower took what it had of the batch for damage of its own: %v", cut)
	}
	r.expectLog(values...)
}
