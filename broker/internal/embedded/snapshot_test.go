package embedded_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/wire"
)

// churn adds twice n entries to the Raft log, and leaves the topics as they were.
func (r *rig) churn(n int) {
	r.Helper()
	for range n {
		r.must(r.CreateTopic(r.ctx, "brief", 1))
		r.deleteTopic("brief")
	}
}

func (r *rig) deleteTopic(name string) {
	r.Helper()
	req := &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
	r.must(wire.Error(ask[*kmsg.DeleteTopicsResponse](r, r.running()[0], 6, req).Topics[0].ErrorCode))
}

func (r *rig) files(id int32, dir, part string) []string {
	r.Helper()
	files, err := r.disks[id].Files(dir)
	r.must(err)
	return slices.DeleteFunc(files, func(name string) bool { return !strings.Contains(name, part) })
}

func TestNodeCatchesUpFromASnapshot(t *testing.T) {
	for name, harm := range map[string]func(*rig){
		"behind": func(*rig) {},
		"wiped":  func(r *rig) { r.must(r.disks[3].Wipe()) },
		"snapshot damaged": func(r *rig) {
			if rotted, err := r.disks[3].Rot(r.files(3, "controller", ".log")[0], func([]byte) int { return 100 }); err != nil || !rotted {
				r.Fatal("no damage was done", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, -1, func(r *rig) {
				r.must(r.CreateTopic(r.ctx, "doomed", 1))
				r.churn(5)
				leader := r.settle().Topics["doomed"].Partitions[0].Leader
				r.must(errorOf(r.dial(leader).Send(produce("doomed", -1, "a"), time.Now().Add(time.Minute))))
				if len(r.files(3, "topics", "doomed")) == 0 {
					r.Fatal("node 3 has no files of the topic")
				}
				r.cutPower(3)
				harm(r)
				r.settle()
				r.deleteTopic("doomed")
				r.must(r.CreateTopic(r.ctx, "new", 2))
				r.churn(20)

				r.boot(3)
				r.settle()
				r.await(func(view *quorum.View) bool { return view.Topics["new"] != nil && view.Topics["doomed"] == nil })
				time.Sleep(sessionTimeout) // of simulated time, in which the cleaner runs
				if left := r.files(3, "topics", "doomed"); len(left) > 0 {
					r.Errorf("a topic that was deleted meanwhile has left %v", left)
				}
				r.churn(5)
				synctest.Wait()
				for _, id := range r.IDs() {
					if segments := r.files(id, "controller", ".log"); len(segments) != 1 || strings.HasSuffix(segments[0], "0000.log") {
						r.Errorf("node %d keeps %v", id, segments)
					}
				}
				r.cutPower(1, 2, 3)
				r.boot(2, 3)
				r.await(func(view *quorum.View) bool { return view.Topics["new"] != nil })
			})
		})
	}
}

// The store's own test has every step; this one has some, with the checkpoint and the peers around them.
func TestPowerCutOfAllNodesWhileOneTakesASnapshot(t *testing.T) {
	simulate(t, -1, func(r *rig) {
		var created []string
		for step := int32(1); step <= 24; step += 3 {
			var ops atomic.Int32
			r.disks[1].Fail(func(op simdisk.Op, name string) error {
				begun := ops.Load() > 0 || strings.HasPrefix(name, "controller/") && strings.Contains(name, ".sum")
				if begun && op != simdisk.Read && ops.Add(1) == step {
					return r.disks[1].LosePower()
				}
				return nil
			})
			for ops.Load() < step {
				created = append(created, fmt.Sprint("topic-", len(created)))
				r.must(r.CreateTopic(r.ctx, created[len(created)-1], 1))
			}
			r.disks[1].Fail(nil)
			r.cutPower(1, 2, 3)
			r.boot(1, 2, 3)
			if view := r.settle(); slices.ContainsFunc(created, func(name string) bool { return view.Topics[name] == nil }) {
				r.Fatalf("after a cut at step %d, of %d topics %d are left", step, len(created)+3, len(view.Topics))
			}
		}
	})
}
