package node

import (
	"encoding/json"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

func FuzzCheckpoint(f *testing.F) {
	seed, err := json.Marshal(checkpoint{Owner{1, 1, "c"}, []string{"a"}, true, map[string]int64{
		controllerDir: 3, "topics/orders-0.00000000000000000000000000000001": 9, "../outside": -1,
	}})
	g, bad := gate.New(gate.Config{}, gate.Placement{})
	if err := errors.Join(err, bad); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, body []byte) {
		fs := simdisk.NewMemory()
		if err := checkpointFormat.Write(fs, checkpointFile, body); err != nil {
			t.Fatal(err)
		}
		n, err := Open(Config{Machine: Machine{FS: fs}, ID: 1, Routes: map[int32]string{1: ""}, Gate: g, SessionTimeout: time.Second, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return
		}
		if err := n.saveCheckpoint(false); err != nil {
			t.Fatal(err)
		}
		if owner, ok := OwnerOf(fs); !ok || owner.Check(1, 1) != nil {
			t.Errorf("the node opened the folder of %+v", owner)
		}
	})
}

func TestPartitionGoesBackOnceSteadyAndLaterEachTime(t *testing.T) {
	const delay = 5 * time.Second
	image, b, now := controller.NewImage(), newBalancer(2, delay), time.Unix(0, 0)
	image.Topics["orders"] = &controller.Topic{Partitions: []controller.Partition{{Replicas: []int32{1, 2, 3}}}}
	p := &image.Topics["orders"].Partitions[0]
	expect := func(leader int32, isr []int32, limit, want time.Duration) {
		t.Helper()
		p.Leader, p.ISR, p.Epoch = leader, isr, p.Epoch+1
		got := time.Duration(0)
		for start := now; got == 0 && now.Sub(start) < limit; now = now.Add(time.Second) {
			if len(b.due(image, now)) > 0 {
				got = now.Sub(start)
			}
		}
		if got != want {
			t.Fatalf("with leader %d and ISR %v it was due after %v, want %v", leader, isr, got, want)
		}
	}
	const never = 0
	all := []int32{1, 2, 3}
	expect(2, all[1:], time.Minute, never)
	expect(3, all, time.Minute, never) // which is for node 3 to do
	expect(2, all[:2], delay-time.Second, never)
	for want := delay; want < longestDelay; want *= 2 {
		expect(2, all, time.Hour, want)
	}
	expect(2, all, time.Hour, longestDelay)
	expect(2, all, time.Hour, longestDelay)
	expect(1, all, forgetAfter+time.Second, never)
	expect(2, all, time.Hour, delay)
}
