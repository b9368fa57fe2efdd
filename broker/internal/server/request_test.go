package server

import (
	"encoding/binary"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

func FuzzParseRequest(f *testing.F) {
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("fuzz"))
	for _, api := range served {
		for _, version := range []int16{api.lowest, api.highest, api.highest + 1} {
			req := kmsg.RequestForKey(api.key)
			req.SetVersion(version)
			f.Add(format.AppendRequest(nil, req, 1)[4:])
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, req, err := parseRequest(frame)
		if err != nil && !errors.Is(err, wire.ErrMalformed) {
			t.Fatal(err)
		}
		if err == nil && req.Key() != kmsg.ApiVersions.Int16() && req.Key() < wire.FirstPrivateKey && !serves(req.Key(), req.GetVersion()) {
			t.Fatalf("accepted version %d of request %d", req.GetVersion(), req.Key())
		}
	})
}

func TestAListIsCountedBeforeItIsAllocated(t *testing.T) {
	const size = 4 << 20
	head := kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ProduceRequest{Version: 3}, 1)[4:]
	for _, topics := range []uint32{size / 2, size / 6, maxEntries + 1} { // which the zeros fall short of, fit and exceed
		frame := slices.Concat(head, make([]byte, size))
		binary.BigEndian.PutUint32(frame[len(head)-4:], topics)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := parseRequest(frame)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, wire.ErrMalformed) || spent > size/8 {
			t.Errorf("%d topics cost %d bytes, and gave %v", topics, spent, err)
		}
	}
}

// A group's record has 16 bits for the length of each name, whatever the request had.
func TestAStringIsNoLongerThanOldVersionsAllow(t *testing.T) {
	for length, want := range map[int]error{math.MaxInt16: nil, math.MaxInt16 + 1: wire.ErrMalformed} {
		req := &kmsg.JoinGroupRequest{Version: 9, InstanceID: new(strings.Repeat("x", length))}
		if _, _, err := parseRequest(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)[4:]); !errors.Is(err, want) {
			t.Errorf("an instance id of %d bytes: got %v, want %v", length, err, want)
		}
	}
}
