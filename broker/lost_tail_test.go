package broker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire"
)

// No comparison of logs can help here, since the one that has the records is down.
func TestElectionPassesOverANodeThatKnowsItMayHaveLostItsTail(t *testing.T) {
	for name, c := range map[string]struct {
		mode func(*broker.Config)
		harm func(r *rig, node int)
	}{
		"power cut under NoSync": {func(*broker.Config) {}, func(*rig, int) {}},
		"damaged log":            {brokertest.Durable, func(r *rig, node int) { r.flipBit(r.files(node, "topics/"+topic+"-0.*/*.log")[0], 400) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.mode)
			// This topic takes any leader, and so shows when the controller has heard from the nodes.
			signal := twin{r, "signal"}
			r.must(wire.Error(ask[*kmsg.CreateTopicsResponse](r, 1, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{
				Topic: signal.name, NumPartitions: 1, ReplicationFactor: 3,
				Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "unclean.leader.election.enable", Value: new("true")}},
			}}}).Topics[0].ErrorCode))
			harmed, intact, stale := r.roles()
			r.Kill(stale)
			r.settle()
			values := r.fill(5)
			r.Kill(intact)
			r.PowerLoss(harmed)
			c.harm(r, harmed)

			r.must(r.Restart(harmed, stale))
			r.until(func() bool { return signal.writeAt(harmed, 1, "x") == nil || signal.writeAt(stale, 1, "x") == nil })
			if state := r.describe(harmed); state.Leader != -1 {
				t.Fatalf("without node %d: %+v", intact, state)
			}
			r.restart()
			r.expectLog(values...)
		})
	}
}
