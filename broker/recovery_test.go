package broker_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/record"
)

func (r *rig) killAll() {
	for node := range len(r.Addrs()) {
		r.Kill(node + 1)
	}
}

func (r *rig) remove(node int, pattern string) {
	r.Helper()
	names := r.files(node, pattern)
	if len(names) == 0 {
		r.Fatalf("node %d has no %s", node, pattern)
	}
	for _, name := range names {
		r.must(os.RemoveAll(name))
	}
}

func (r *rig) backUp(node int) (restore func()) {
	dir, backup := filepath.Join(r.dir, fmt.Sprint("node-", node)), r.TempDir()
	r.must(os.CopyFS(backup, os.DirFS(dir)))
	return func() {
		r.PowerLoss(node) // so that the simulated disk has nothing left to undo
		r.remove(node, "*")
		r.must(os.CopyFS(dir, os.DirFS(backup)))
	}
}

func TestPowerCutLosesNothingByDefault(t *testing.T) {
	r := newRig(t, brokertest.Durable, smallSegments)
	var values []string
	for i := range 12 {
		values = append(values, fmt.Sprintf("%0300d", i))
		r.store(int32(i), int64(i), values[i])
		r.PowerLoss()
		r.restart()
	}
	r.expectLog(values...)
	r.expectReplicas(values...)
}

func TestPowerCutUnderNoSyncLosesAtMostTheTail(t *testing.T) {
	r := newRig(t)
	values := r.fill(5)
	r.PowerLoss()
	r.restart()
	kept, err := r.produce(r.leader(), produceRequest(-1, patience, batchOf(2, 0, "after")))
	r.must(err)
	r.expectReplicas(append(values[:kept], "after")...) // a disk may keep any part of what was not synced
}

func TestTwoNodesRecoverWithoutTheThird(t *testing.T) {
	for stayDown := 1; stayDown <= 3; stayDown++ {
		t.Run(fmt.Sprint("node ", stayDown), func(t *testing.T) {
			r := newRig(t, brokertest.Durable)
			values := r.fill(3)
			r.PowerLoss()
			r.restart(stayDown%3+1, (stayDown+1)%3+1)
			r.store(3, 3, "more")
			r.expectLog(append(values, "more")...)
		})
	}
}

// Each harm is done to two nodes in turn while all are down, so that one of them would otherwise lead.
func TestNodeThatLostDataDoesNotLeadOverOneThatHasIt(t *testing.T) {
	const segments = "topics/" + topic + "-0.*/*.log"
	for name, harm := range map[string]func(r *rig, node int){
		"wiped":              func(r *rig, node int) { r.remove(node, "*") },
		"log deleted":        func(r *rig, node int) { r.remove(node, "topics/"+topic+"-0.*") },
		"segment deleted":    func(r *rig, node int) { r.must(os.Remove(r.files(node, segments)[1])) },
		"tail cut":           func(r *rig, node int) { r.must(os.Truncate(r.files(node, segments)[2], 100)) },
		"tail damaged":       func(r *rig, node int) { r.flipBit(r.files(node, segments)[2], 100) },
		"checkpoint damaged": func(r *rig, node int) { r.flipBit(r.files(node, "checkpoint")[0], 20) },
		"Raft log deleted":   func(r *rig, node int) { r.remove(node, "controller") },
		"Raft log damaged":   func(r *rig, node int) { r.flipBit(r.files(node, "controller/*.log")[0], 200) },
	} {
		for spared := 1; spared <= 3; spared++ {
			t.Run(fmt.Sprint(name, " but on node ", spared), func(t *testing.T) {
				r := newRig(t, brokertest.Durable, smallSegments)
				values := r.fill(10)
				r.Kill(spared) // and so out of the ISR, though it has all
				r.settle()
				r.killAll()
				harm(r, spared%3+1)
				harm(r, (spared+1)%3+1)
				r.restart()
				r.store(10, 10, "more")
				r.expectReplicas(append(values, "more")...)
			})
		}
	}
}

func TestNodeThatMayHaveLostDataWaitsForTheOtherHolder(t *testing.T) {
	for name, harm := range map[string]func(r *rig, node int){
		"damaged": func(r *rig, node int) { r.flipBit(r.files(node, "topics/"+topic+"-0.*/*.log")[0], 400) },
		"wiped but for the metadata": func(r *rig, node int) {
			r.remove(node, "topics")
			r.remove(node, "checkpoint")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, brokertest.Durable)
			harmed, intact, stale := r.roles()
			r.Kill(stale)
			r.settle()
			values := r.fill(5)
			r.PowerLoss()
			harm(r, harmed)
			r.must(r.Restart(harmed, stale))
			// Each of these takes the controller as long as an election would.
			for i := range 10 {
				r.must(r.CreateTopic(r.ctx, fmt.Sprint("other-", i), 1))
			}
			if state := r.describe(harmed); int(state.Leader) == harmed || int(state.Leader) == stale {
				t.Fatalf("without node %d: %+v", intact, state)
			}
			r.restart()
			r.expectReplicas(values...)
		})
	}
}

func TestOldCopyWithALongerLogDoesNotLead(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	r.store(0, 0, "a")
	old := r.leader()
	r.Isolate(old)
	r.strand(old, batchOf(2, 0, "never", "acknowledged", "at all"))
	r.Kill(old)
	r.Heal()
	restore := r.backUp(old)
	r.settle()
	r.store(1, 1, "b")
	r.restart()
	r.PowerLoss()
	restore()
	r.restart()
	r.expectReplicas("a", "b")
}

// With the next leader's epoch, a batch that was never acknowledged would pass for the one that was.
func TestChangedEpochOnDiskHidesNoDivergence(t *testing.T) {
	const segmentHeader, lastOfEpoch = 12, 15
	r := newRig(t, brokertest.Durable)
	r.store(0, 0, "a")
	old := r.leader()
	r.Isolate(old)
	r.strand(old, batchOf(2, 0, "stranded"))
	r.store(1, 1, "b")
	r.Kill(old)
	r.Heal()
	if epoch := record.Batch(ask[*kmsg.FetchResponse](r, r.leader(), fetchRequest(1, anyEpoch)).Topics[0].Partitions[0].RecordBatches).LeaderEpoch(); epoch != 1 {
		t.Fatalf("the next leader has epoch %d, which is not one bit from 0", epoch)
	}
	r.flipBit(r.files(old, "topics/"+topic+"-0.*/*.log")[0], segmentHeader+len(batchOf(1, 0, "a"))+lastOfEpoch)
	r.restart()
	r.expectReplicas("a", "b")
}

func TestUncleanStopUnderNoSyncDoesNotLeadOverACleanLog(t *testing.T) {
	r := newRig(t)
	values := r.fill(5)
	leader, a, b := r.roles()
	r.PowerLoss(leader, a)
	r.Kill(b)
	r.restart()
	r.expectLog(values...)
}

func TestDamageInTheMiddleIsMendedFromAPeer(t *testing.T) {
	r := newRig(t, brokertest.Durable, smallSegments)
	values := r.fill(10)
	leader := r.leader()
	r.flipBit(r.files(leader, "topics/"+topic+"-0.*/*.log")[0], 400)
	_, _, err := r.fetch(leader, fetchRequest(1, anyEpoch))
	r.expect(err, kafka.KafkaStorageError)

	r.expectLog(values...)
	r.settle()
	r.expectReplicas(values...)
	if len(r.files(leader, "topics/*/*.cut")) == 0 {
		t.Error("the damaged bytes were not kept")
	}
}

func TestNodeRestoredFromAnOldCopyRejoins(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	r.store(0, 0, "a")
	_, node, _ := r.roles()
	r.Kill(node)
	restore := r.backUp(node)
	r.restart()
	r.store(1, 1, "b")

	r.Kill(node)
	restore()
	r.restart()
	r.expectReplicas("a", "b")
}

func TestIsolatedNodeSendsClientsElsewhere(t *testing.T) {
	r := newRig(t)
	leader := r.leader()
	r.Isolate(leader)
	poll := fetchRequest(0, anyEpoch)
	poll.MinBytes, poll.MaxWaitMillis = 1, int32(patience.Milliseconds())
	if _, _, err := r.fetch(leader, poll); !errors.Is(err, kafka.NotLeaderForPartition) {
		t.Fatal(err)
	}
	r.store(0, 0, "a")
}

func TestReplicasMendEachOthersDamageThatNobodyReads(t *testing.T) {
	r := newRig(t, brokertest.Durable, smallSegments)
	values := r.fill(13)
	sound := map[string][]byte{}
	r.killAll()
	for node := range 3 { // none keeps a whole log
		name := r.files(node+1, orderLogs+"*/*.log")[node]
		content, err := os.ReadFile(name)
		r.must(err)
		sound[name] = content
		r.flipBit(name, 400)
	}
	r.restart()
	for name, want := range sound {
		r.until(func() bool { got, _ := os.ReadFile(name); return slices.Equal(got, want) })
	}
	r.expectLog(values...)
	r.expectReplicas(values...)
}

func TestFollowerCopiesAnewWhatItCannotMend(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	r.changeSettings("segment.bytes=1024", "cleanup.policy=compact", "min.compaction.lag.ms=9223372036854775807")
	var values []string
	for i := range 10 {
		values = append(values, fmt.Sprintf("%0200d", i))
		r.put(-1, fmt.Sprint(i), []byte(values[i]))
	}
	_, follower, _ := r.roles()
	r.Kill(follower)
	r.flipBit(r.files(follower, orderLogs+"*/*.log")[0], 400)
	r.restart()
	r.until(func() bool { return len(r.files(follower, orderLogs+"*/*.tail.*.cut")) > 0 })
	r.settle()
	r.expectReplicas(values...)
}
