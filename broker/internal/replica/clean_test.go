package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/internal/record"
)

// Each purge makes a follower begin its copy anew, so one that needs longer than
// the time between two compactions would never get to the end.
func TestCompactionPurgesNothingWhileAFollowerIsCatchingUp(t *testing.T) {
	p := replicaOf(t, 1)
	settings, err := controller.NewSettings(map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"})
	if err != nil {
		t.Fatal(err)
	}
	p.set.LagTime = time.Hour
	p.apply(&controller.Topic{Settings: settings, Partitions: []controller.Partition{{Replicas: []int32{1, 2}, ISR: []int32{1}, Leader: 1, LeaderEpoch: 10}}})
	compact := func(now time.Time) log.Purge {
		var builder record.Builder
		builder.Add(&record.Record{Key: fmt.Append(nil, p.log.End())})
		if _, err := p.Append(builder.Finish(record.NoStamp()), Terms{LeaderEpoch: 10}); err != nil || p.log.Roll() != nil {
			t.Fatal("no new segment:", err)
		}
		p.clean(t.Context(), now)
		return p.log.Purge()
	}
	fetch := func(offset int64) {
		if _, err := p.Read(Fetch{Follower: &controller.Registration{Node: 2}, LeaderEpoch: 10, Offset: offset, LastEpoch: log.NoEpoch}, nil); err != nil {
			t.Fatal(err)
		}
	}
	var began log.Purge
	for range 5 {
		began = compact(time.Now())
	}
	if began.Ripe < 3 {
		t.Fatalf("too little was purged: %+v", began)
	}
	for offset := range began.Ripe {
		if fetch(offset); compact(time.Now()) != began {
			t.Fatalf("the copy began under %+v, and at offset %d meets %+v", began, offset, p.log.Purge())
		}
	}
	if stalled := compact(time.Now().Add(2 * time.Hour)); stalled.Ripe <= began.Ripe {
		t.Errorf("a follower that gets no further still holds up the purge: %+v", stalled)
	}
}
