package embedded_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// produce is that of a client without sequence numbers.
func produce(topic string, acks int16, value string) *kmsg.ProduceRequest {
	var b record.Builder
	b.Add(&record.Record{Value: []byte(value)})
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b.Finish(record.NoStamp())}}},
	}}
}

func errorOf(produced *wire.Call) error {
	resp, err := produced.Result()
	if err != nil {
		return err
	}
	return wire.Error(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

// expectNothingLostOrInDoubt writes to a leader with slow followers while move
// takes the lead away. The next leader must have just what was acknowledged.
func (r *rig) expectNothingLostOrInDoubt(acks int16, move func(leader int32)) {
	r.Helper()
	leader := partitionIn(r.settle()).Leader
	slow := r.network.Disturb(memnet.Rule{Between: func(from, to string) bool { return from != "client:1" && to == addrOf(leader) }, Delay: 20 * time.Millisecond})
	defer slow.End(memnet.Deliver)
	conn, calls, moved := r.dial(leader), make(chan *wire.Call, 1<<14), make(chan struct{})
	go func() {
		defer close(calls)
		for i := 0; conn.Err() == nil; i++ {
			calls <- conn.Send(produce(topic, acks, fmt.Sprint(i)), time.Now().Add(time.Minute))
			select {
			case <-time.After(5 * time.Millisecond):
			case <-moved:
				return
			}
		}
	}()
	time.Sleep(100 * time.Millisecond) // of simulated time
	move(leader)
	close(moved)
	var acknowledged, refused int64
	for call := range calls {
		if err := errorOf(call); err == nil {
			acknowledged++
		} else if errors.Is(err, kafka.NotLeaderForPartition) {
			refused++
		}
	}
	view := r.await(func(view *quorum.View) bool { return partitionIn(view).Leader != leader })
	stored := r.Node(partitionIn(view).Leader).Replica(controller.PartitionID{Topic: view.Topics[topic].ID}).Extent().End
	if stored != acknowledged || acknowledged == 0 || refused == 0 {
		r.Errorf("%d writes were acknowledged and %d refused, and the next leader has %d", acknowledged, refused, stored)
	}
}

func TestHandOverLeavesNoWriteLostOrInDoubt(t *testing.T) {
	for _, acks := range []int16{1, -1} {
		simulate(t, -1, func(r *rig) {
			r.expectNothingLostOrInDoubt(acks, func(leader int32) {
				r.HandOver(leader)
				r.must(r.Stop([]int32{leader}, nil))
			})
		})
	}
}

func TestPreferredLeaderComesBackWithNoWriteLostOrInDoubt(t *testing.T) {
	for _, acks := range []int16{1, -1} {
		simulate(t, time.Second, func(r *rig) {
			preferred := partitionIn(r.settle()).Preferred()
			r.cutPower(preferred)
			r.settle()
			r.boot(preferred)
			r.expectNothingLostOrInDoubt(acks, func(int32) {
				r.await(func(view *quorum.View) bool { return partitionIn(view).Leader == preferred })
			})
			epoch := partitionIn(r.settle()).LeaderEpoch
			time.Sleep(10 * time.Second)
			view := r.settle()
			for t, p := range view.Partitions() {
				if p.Leader != p.Preferred() || partitionIn(view).LeaderEpoch != epoch {
					r.Errorf("%s has %+v", t.Name, p)
				}
			}
		})
	}
}

func TestElectLeadersLeavesNoWriteLostOrInDoubt(t *testing.T) {
	for _, acks := range []int16{1, -1} {
		for _, askTheLeader := range []bool{true, false} {
			simulate(t, -1, func(r *rig) {
				preferred := partitionIn(r.settle()).Preferred()
				r.cutPower(preferred)
				r.settle()
				r.boot(preferred)
				r.expectNothingLostOrInDoubt(acks, func(asked int32) {
					if !askTheLeader {
						asked = preferred
					}
					req := &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
					r.must(wire.Error(ask[*kmsg.ElectLeadersResponse](r, asked, 2, req).Topics[0].Partitions[0].ErrorCode))
				})
			})
		}
	}
}

func TestControllerHandsOverAllBeforeItStops(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		leaving := r.settle().Controller
		r.HandOver(leaving)
		view := r.Node(leaving).View()
		if view.Controller == leaving || view.Live(leaving) {
			r.Errorf("node %d leaves with controller %d and %+v", leaving, view.Controller, view.Brokers)
		}
		time.Sleep(sessionTimeout) // in which it must not come back in
		for t, p := range r.Node(view.Controller).View().Partitions() {
			if len(p.ISR) != 2 || slices.Contains(p.ISR, leaving) || !slices.Contains(p.ISR, p.Leader) {
				r.Errorf("%s has %+v", t.Name, p)
			}
		}
	})
}

// The time here is simulated, and so the same on any machine.
func TestHandOverEndsWithoutPeers(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(r *rig, peers []int32)
		limit time.Duration
	}{
		"dead": {func(r *rig, peers []int32) { r.cutPower(peers...) }, sessionTimeout / 3},
		"silent": {func(r *rig, _ []int32) {
			r.network.Disturb(memnet.Rule{Between: func(string, string) bool { return true }, HoldRequests: true, HoldReplies: true})
		}, 2 * sessionTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, -1, func(r *rig) {
				last := r.settle().Controller
				c.fault(r, []int32{last%3 + 1, (last+1)%3 + 1})
				start := time.Now()
				if r.HandOver(last); time.Since(start) > c.limit {
					r.Errorf("it took %v", time.Since(start))
				}
			})
		})
	}
}

func TestElectLeaders(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		preferred := partitionIn(r.settle()).Preferred()
		other, last := preferred%3+1, (preferred+1)%3+1
		expect := func(kind int8, name string, index int32, want error) {
			r.Helper()
			req := &kmsg.ElectLeadersRequest{ElectionType: kind, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: []int32{index}}}}
			if err := wire.Error(ask[*kmsg.ElectLeadersResponse](r, other, 2, req).Topics[0].Partitions[0].ErrorCode); !errors.Is(err, want) {
				r.Fatalf("election %d of %s-%d: %v, want %v", kind, name, index, err, want)
			}
		}
		expect(0, topic, 0, kafka.ElectionNotNeeded)
		expect(1, topic, 0, kafka.ElectionNotNeeded)
		expect(2, topic, 0, kafka.InvalidRequest)
		expect(0, topic, 1, kafka.UnknownTopicOrPartition)
		expect(0, "unknown", 0, kafka.UnknownTopicOrPartition)
		r.cutPower(preferred)
		r.settle()
		expect(0, topic, 0, kafka.PreferredLeaderNotAvailable)
		r.boot(preferred)
		r.settle()
		expect(0, topic, 0, nil)

		var elected int
		for _, answer := range ask[*kmsg.ElectLeadersResponse](r, last, 2, &kmsg.ElectLeadersRequest{}).Topics {
			for _, p := range answer.Partitions {
				elected++
				r.must(wire.Error(p.ErrorCode))
			}
		}
		for t, p := range r.Node(last).View().Partitions() {
			if p.Leader != p.Preferred() || elected != 4 {
				r.Errorf("after %d elections %s has %+v", elected, t.Name, p)
			}
		}
	})
}

func TestAnyNodeDescribesClusterAndQuorum(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		r.cutPower(2)
		view := r.settle()
		for _, id := range r.running() {
			for fenced, want := range map[bool]string{false: "[127.0.0.1 false 127.0.0.3 false]", true: "[127.0.0.1 false 127.0.0.2 true 127.0.0.3 false]"} {
				cluster := ask[*kmsg.DescribeClusterResponse](r, id, 2, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: fenced})
				var got []string
				for _, b := range cluster.Brokers {
					got = append(got, fmt.Sprint(b.Host, " ", b.IsFenced))
				}
				if fmt.Sprint(got) != want || cluster.ControllerID != view.Controller || cluster.ClusterID != view.ClusterID {
					r.Errorf("node %d: %+v", id, cluster)
				}
			}
			req := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}}
			q := ask[*kmsg.DescribeQuorumResponse](r, id, 2, req).Topics[0].Partitions[0]
			if q.LeaderID != view.Controller || len(q.CurrentVoters) != 3 || q.CurrentVoters[0].LogEndOffset < q.HighWatermark || q.CurrentVoters[1].LogEndOffset >= q.HighWatermark {
				r.Errorf("node %d: %+v", id, q)
			}
		}
	})
}

func TestReplicasCannotBeMoved(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		replicas := partitionIn(r.settle()).Replicas
		for want, assignment := range map[error][]int32{nil: replicas, kafka.NoReassignmentInProgress: nil, kafka.InvalidReplicaAssignment: replicas[1:]} {
			req := &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: assignment}}},
			}}
			resp := ask[*kmsg.AlterPartitionAssignmentsResponse](r, 1, 0, req)
			if err := wire.Error(cmp.Or(resp.ErrorCode, resp.Topics[0].Partitions[0].ErrorCode)); !errors.Is(err, want) {
				r.Errorf("%v: %v, want %v", assignment, err, want)
			}
		}
		if listed := ask[*kmsg.ListPartitionReassignmentsResponse](r, 1, 0, &kmsg.ListPartitionReassignmentsRequest{}); listed.ErrorCode != 0 || len(listed.Topics) > 0 {
			r.Errorf("%+v", listed)
		}
	})
}

// A proxy or a container's port takes connections for a process that has died, so none is refused.
func TestNodeWhoseConnectionsBreakIsFencedLongBeforeItsSessionEnds(t *testing.T) {
	for _, controls := range []bool{true, false} {
		simulate(t, -1, func(r *rig) {
			victim := r.settle().Controller
			if !controls {
				victim = victim%3 + 1
			}
			start := time.Now()
			r.hosts[victim].Kill()
			r.network.Boot(addrOf(victim)) // which never accepts
			if <-r.Failed(); r.Stop([]int32{victim}, nil) == nil {
				r.Error("a node that lost its listener gave no cause")
			}
			if r.settle(); time.Since(start) > sessionTimeout/3 {
				r.Errorf("it took %v", time.Since(start))
			}
		})
	}
}

func TestRollingRestartFencesNobody(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		synctest.Wait()
		r.log.Reset()
		for turn := range 12 {
			id := r.settle().Controller
			if turn%3 < 2 { // so the controller leaves to followers that have last known each other as dead
				id = (id+int32(turn%3))%3 + 1
			}
			r.HandOver(id)
			r.must(r.Stop([]int32{id}, nil))
			time.Sleep(sessionTimeout / 10)
			r.boot(id)
			r.settle()
			time.Sleep(time.Duration(turn%2) * sessionTimeout / 10)
		}
		if synctest.Wait(); r.log.Len() > 0 {
			r.Error("a node had something to warn of")
		}
	})
}
