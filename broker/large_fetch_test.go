package broker_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire"
)

// fillLarge stores batches on both sides of each size at which they are handled in another way.
func (r *rig) fillLarge() (values []string) {
	r.Helper()
	for i, size := range []int{10, 300_000, 70_000, 70_000, 10, 131_000, 900_000} {
		values = append(values, strings.Repeat(string(rune('a'+i)), size))
		r.store(int32(i), int64(i), values[i])
	}
	return values
}

// rawFetch returns a socket from which the answer can be read.
func (r *rig) rawFetch(node int, req *kmsg.FetchRequest) net.Conn {
	r.Helper()
	socket, err := new(net.Dialer).DialContext(r.ctx, "tcp", r.Addrs()[node-1])
	r.must(err)
	r.Cleanup(func() { _ = socket.Close() })
	_, err = socket.Write(requestFrame(req))
	r.must(err)
	return socket
}

func TestLargeAnswersAreWholeInOldAndNewEncodings(t *testing.T) {
	r := newRig(t)
	_, behind, _ := r.roles()
	r.Kill(behind)
	values := r.fillLarge()
	r.restart()
	r.expectReplicas(values...)

	for _, version := range []int16{4, 11, 12} {
		req := fetchRequest(0, anyEpoch)
		asked := &req.Topics[0].Partitions
		*asked = slices.Repeat(*asked, 4)
		req.Version, (*asked)[0].PartitionMaxBytes, (*asked)[1].FetchOffset, (*asked)[3].FetchOffset = version, 100, 7, 5
		frame, err := wire.ReadFrame(r.rawFetch(r.leader(), req), nil, 10<<20)
		r.must(err)
		resp, body := &kmsg.FetchResponse{Version: version}, frame[4:]
		if resp.IsFlexible() {
			body = body[1:]
		}
		r.must(resp.ReadFrom(body))
		for i, want := range [][]string{values[:1], nil, values[:6], values[5:]} {
			if got := r.values(resp.Topics[0].Partitions[i].RecordBatches); !slices.Equal(got, want) {
				t.Errorf("version %d, part %d: got %.5q, want %.5q", version, i, got, want)
			}
		}
	}
}

func TestDamageInALargeAnswerReachesNoClientAndIsMended(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	values := r.fillLarge()
	leader := r.leader()
	r.must(r.Damage(leader, topic, 0, 6))
	req := fetchRequest(0, anyEpoch)
	req.Version, req.Topics[0].Partitions[0].PartitionMaxBytes = 11, 10<<20
	got, err := io.ReadAll(r.rawFetch(leader, req))
	r.must(err)
	if stated := binary.BigEndian.Uint32(got); int(stated) <= len(got) || bytes.Contains(got, []byte("gggggggg")) {
		t.Errorf("%d bytes of %d came, and must end before the damaged batch", len(got), stated)
	}
	r.expectLog(values...)
	r.settle()
	r.expectReplicas(values...)
}
