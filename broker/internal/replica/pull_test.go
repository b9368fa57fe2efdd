package replica

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// A partition that is left out would keep its writers waiting for a whole poll.
func TestFirstFetchVouchesForWhatABrokenAnswerLeftUnsynced(t *testing.T) {
	leader, socket := net.Pipe()
	peers := &peer.Pool{Connect: func(context.Context, int32) (net.Conn, error) { return socket, nil }}
	set, err := Open(Config{Self: 2, FS: disk.Dir(t.TempDir()), LagTime: time.Hour, Peers: peers, Logger: slog.Default()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	both := []int32{1, 2}
	set.Apply(&controller.Image{Topics: map[string]*controller.Topic{
		"orders": {Name: "orders", Partitions: []controller.Partition{{Replicas: both, ISR: both, Leader: 1}}},
	}}, false)
	p := set.Partition(controller.PartitionID{})
	var builder record.Builder
	builder.Add(&record.Record{})
	b := builder.Finish(record.NoStamp())
	b.Place(0, 0)
	if err := p.log.Append(b); err != nil {
		t.Fatal(err)
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		(&fetcher{set: set, leader: 1}).pull(t.Context(), []followed{{p, 0}})
	}()
	frame, err := wire.ReadFrame(leader, nil, 1<<20)
	_ = leader.Close()
	<-ended
	const header = 11 // without a client id or tags
	req := kmsg.FetchRequest{Version: peer.FetchVersion}
	if err == nil {
		err = req.ReadFrom(frame[header:])
	}
	if err != nil {
		t.Fatal(err)
	}
	if len(req.Topics) != 1 || req.Topics[0].Partitions[0].FetchOffset != 1 || p.log.Synced() != 1 {
		t.Errorf("it asks for %+v, and has synced up to %d", req.Topics, p.log.Synced())
	}
}
