package embedded_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/internal/wire"
)

const coordinated = "billing"

// waitingWrite is a request whose answer waits for the followers of a topic's partition.
type waitingWrite struct {
	topic   string
	prepare func(r *rig, leader int32) kmsg.Request
}

func staticJoin() kmsg.Request {
	return wire.Pin(&kmsg.JoinGroupRequest{
		Group: coordinated, InstanceID: new("one"), SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}, 5)
}

func (r *rig) joinForSync(coordinator int32) *kmsg.SyncGroupRequest {
	resp, err := r.dial(coordinator).Request(r.ctx, staticJoin())
	r.must(err)
	joined := resp.(*kmsg.JoinGroupResponse)
	r.must(wire.Error(joined.ErrorCode))
	return &kmsg.SyncGroupRequest{Group: coordinated, Generation: joined.Generation, MemberID: joined.MemberID}
}

func waitingWrites() map[string]waitingWrite {
	return map[string]waitingWrite{
		"Produce": {topic, func(*rig, int32) kmsg.Request { return produce(topic, -1, "a") }},
		"InitProducerId": {controller.TransactionsTopic, func(*rig, int32) kmsg.Request {
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = new(coordinated), 60_000
			return req
		}},
		"OffsetCommit": {controller.OffsetsTopic, func(*rig, int32) kmsg.Request {
			return &kmsg.OffsetCommitRequest{Group: coordinated, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
			}}
		}},
		"SyncGroup": {controller.OffsetsTopic, func(r *rig, leader int32) kmsg.Request { return wire.Pin(r.joinForSync(leader), 3) }},
		"JoinGroup": {controller.OffsetsTopic, func(r *rig, leader int32) kmsg.Request {
			r.must(wire.Error(ask[*kmsg.SyncGroupResponse](r, leader, 3, r.joinForSync(leader)).ErrorCode))
			return staticJoin()
		}},
	}
}

// The time here is simulated, and so the same on any machine.
func TestStopDoesNotWaitForAWriteThatCannotReplicate(t *testing.T) {
	for name, write := range waitingWrites() {
		for how, stop := range map[string]struct {
			do     func(r *rig, leader int32)
			within time.Duration
		}{
			"kill":  {func(r *rig, leader int32) { r.cutPower(leader) }, 0},
			"close": {func(r *rig, _ int32) { r.HandOver(r.IDs()...); r.must(r.Close()) }, sessionTimeout / 2},
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				simulate(t, -1, func(r *rig) {
					partitions := r.settle().Topics[write.topic].Partitions
					leader := partitions[int(controller.ShardOf(coordinated))%len(partitions)].Leader
					req, conn := write.prepare(r, leader), r.dial(leader)
					stall := r.network.Disturb(memnet.Rule{Between: func(from, to string) bool { return from != "client:1" && to == addrOf(leader) }, HoldRequests: true})
					defer stall.End(memnet.Deliver)
					call := conn.Send(req, time.Now().Add(time.Minute))
					time.Sleep(100 * time.Millisecond)
					start := time.Now()
					stop.do(r, leader)
					if took := time.Since(start); took > stop.within {
						r.Errorf("it took %v", took)
					}
					if resp, err := call.Result(); err == nil && how == "kill" {
						r.Errorf("the request did not wait: %+v", resp)
					}
				})
			})
		}
	}
}
