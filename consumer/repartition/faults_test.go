package repartition_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/repartition"
)

// fuse lets a number of requests that change something reach the brokers, and
// then nothing more, which is all that they can tell of a kill.
type fuse struct {
	left  atomic.Int64
	blown context.CancelFunc
}

func (f *fuse) dialer() *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return fusedConn{conn, f}, err
	}}
}

type fusedConn struct {
	net.Conn
	fuse *fuse
}

func (c fusedConn) Write(frame []byte) (int, error) {
	if c.fuse.left.Load() <= 0 {
		return 0, kafka.ClusterAuthorizationFailed // which nobody tries again after
	}
	n, err := c.Conn.Write(frame)
	if len(frame) >= 6 {
		switch kmsg.Key(binary.BigEndian.Uint16(frame[4:])) {
		case kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.CreateTopics:
			if c.fuse.left.Add(-1) == 0 {
				c.fuse.blown()
			}
		}
	}
	return n, err
}

func TestKillAfterAnyRequestLosesAndDoublesNothing(t *testing.T) {
	r := newRig(t, 2, nil)
	r.send(60)
	var midway int
	for requests, killed := int64(1), true; killed; requests++ {
		config := r.config(2)
		config.Destination = fmt.Sprint("dst", requests)
		ctx, blown := context.WithCancel(r.ctx)
		f := &fuse{blown: blown}
		f.left.Store(requests)
		config.Dialer = f.dialer()
		_, _ = repartition.Shuffle(ctx, config) // a killed process has no result
		killed = f.left.Load() <= 0
		blown()

		config.Dialer = nil
		r.shuffle(config)
		r.wantCopy(config.Destination, 2)
		// More offsets than messages and a marker each show that copies were aborted.
		if copies := r.scan(config.Destination, nil); copies[0].Offset > 0 {
			midway++
		}
	}
	if midway == 0 {
		t.Error("no kill came between a write and its commit")
	}
}

func TestLaterRunTakesTheCopyOver(t *testing.T) {
	r := newRig(t, 3, nil)
	r.send(100)
	first := r.follow(r.config(4), 100)

	wrong := r.config(4)
	wrong.Balancer = &kafka.Hash{}
	r.wantRefusal(wrong, repartition.ErrMismatch, "another hash")
	r.send(100)
	first.await(200) // the mistaken call has not fenced it

	second := r.follow(r.config(4), 200)
	r.send(100) // both read these
	if err := first.result(); !errors.Is(err, repartition.ErrTakenOver) {
		t.Errorf("the first: %v", err)
	}
	second.await(300)
	second.stop()
	r.must(second.result())
	r.wantCopy("dst", 4)
}

func TestRunsThatStartTogetherCopyOnce(t *testing.T) {
	r := newRig(t, 3, nil)
	r.send(3000)
	results := make(chan error)
	for range 3 {
		go func() {
			_, err := repartition.Shuffle(r.ctx, r.config(4))
			results <- err
		}()
	}
	for range 3 {
		if err := <-results; err != nil && !errors.Is(err, repartition.ErrTakenOver) {
			t.Error(err)
		}
	}
	r.shuffle(r.config(4))
	r.wantCopy("dst", 4)
}

func TestFollowingOutlastsLostAcknowledgementsAndTheCoordinatorsDeath(t *testing.T) {
	r := newRig(t, 3, nil)
	r.send(200)
	config := r.config(5)
	r.DropAcks(3)
	f := r.follow(config, 200)
	if dropped := r.Stats().DroppedAcks; dropped != 3 {
		t.Errorf("%d acknowledgements were dropped", dropped)
	}
	node, err := r.TransactionCoordinator(r.ctx, "onceward-copy-dst")
	r.must(err)
	r.send(200)
	r.Kill(node)
	r.send(200)
	f.await(600)
	f.stop()
	r.must(f.result())
	r.wantCopy("dst", 5)
}
