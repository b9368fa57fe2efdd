package broker_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// rawConn sends requests at the version that they carry.
type rawConn struct {
	*rig
	net.Conn
}

func (r *rig) raw(node int) rawConn {
	conn, err := net.Dial("tcp", r.Addrs()[node-1])
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(patience)))
	return rawConn{r, conn}
}

func (c rawConn) send(req kmsg.Request, version int16, id int32) {
	req.SetVersion(version)
	_, err := c.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, id))
	c.must(err)
}

func (c rawConn) receive(resp kmsg.Response, id int32) {
	c.Helper()
	frame, err := wire.ReadFrame(c.Conn, nil, 1<<20)
	c.must(err)
	if got := int32(binary.BigEndian.Uint32(frame)); got != id {
		c.Fatalf("answer %d came where %d was due", got, id)
	}
	if frame = frame[4:]; wire.HasFlexibleHeader(resp) {
		frame = frame[1:]
	}
	c.must(resp.ReadFrom(frame))
}

func TestEveryAdvertisedVersionIsAnswered(t *testing.T) {
	r := newRig(t)
	c := r.raw(1)
	var versions kmsg.ApiVersionsResponse
	c.send(&kmsg.ApiVersionsRequest{}, 99, 1)
	c.receive(&versions, 1)
	r.expect(wire.Error(versions.ErrorCode), kafka.UnsupportedVersion)
	if len(versions.ApiKeys) == 0 {
		t.Fatal("no versions were listed")
	}
	for _, api := range versions.ApiKeys {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			req := kmsg.RequestForKey(api.ApiKey)
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				if produce.Acks = 1; version < 3 { // which are only advertised
					continue
				}
			}
			c.send(req, version, 2)
			c.receive(req.ResponseKind(), 2)
		}
	}
}

func TestAnswersKeepRequestOrderAndAcksZeroGetsNone(t *testing.T) {
	r := newRig(t)
	c := r.raw(r.leader())
	poll := fetchRequest(0, anyEpoch)
	poll.MinBytes, poll.MaxWaitMillis = 1, int32(patience.Milliseconds())
	c.send(poll, 12, 1)
	c.send(&kmsg.ApiVersionsRequest{}, 0, 2)
	c.send(produceRequest(0, patience, batchOf(1, 0, "a")), 9, 3)
	c.send(produceRequest(2, patience, batchOf(1, 1, "bad")), 9, 4)
	c.receive(poll.ResponseKind(), 1)
	c.receive(&kmsg.ApiVersionsResponse{}, 2)
	refused := &kmsg.ProduceResponse{Version: 9}
	c.receive(refused, 4)
	r.expect(wire.Error(refused.Topics[0].Partitions[0].ErrorCode), kafka.InvalidRequiredAcks)
	r.expectLog("a")
}

func TestBadBatchesAreRefusedByName(t *testing.T) {
	r := newRig(t)
	damaged := batchOf(1, 0, "a")
	damaged[len(damaged)-2] ^= 1
	for want, req := range map[error]*kmsg.ProduceRequest{
		kafka.InvalidMessage:           produceRequest(-1, patience, damaged),
		kafka.InvalidRecord:            produceRequest(-1, patience, slices.Concat(batchOf(1, 0, "a"), batchOf(1, 1, "b"))),
		kafka.MessageSizeTooLarge:      produceRequest(-1, patience, batchOf(1, 0, strings.Repeat("x", 1<<20))),
		kafka.InvalidRequiredAcks:      produceRequest(2, patience, batchOf(1, 0, "a")),
		kafka.OutOfOrderSequenceNumber: produceRequest(-1, patience, batchOf(1, 1, "overtook the first")),
	} {
		_, err := r.produce(r.leader(), req)
		r.expect(err, want)
	}
	for name, want := range map[string]error{"misspelt": kafka.UnknownTopicOrPartition, "__consumer_offsets": kafka.InvalidTopic} {
		req := produceRequest(-1, patience, batchOf(1, 0, "a"))
		req.Topics[0].Topic = name
		_, err := r.produce(r.leader(), req)
		r.expect(err, want)
	}
	r.store(0, 0, "a")
}

func TestNonsenseEndsOnlyItsOwnConnection(t *testing.T) {
	r := newRig(t)
	for _, nonsense := range []string{"GET / HTTP/1.1\r\n\r\n", "\x00\x00\x00\x01x", "\x00\x00\x00\x0b\x00\x00\x00\x09\x00\x00\x00\x01\x00\x00\xff"} {
		c := r.raw(r.leader())
		_, err := io.WriteString(c.Conn, nonsense)
		r.must(err)
		if n, err := c.Read(make([]byte, 1)); n > 0 || err == nil || errors.Is(err, net.ErrClosed) || strings.Contains(err.Error(), "timeout") {
			t.Errorf("after %q: %v", nonsense, err)
		}
	}
	r.store(0, 0, "a")
}

func TestFetchKeepsItsLimitsButAlwaysGivesABatch(t *testing.T) {
	r := newRig(t)
	values := r.fill(4)
	size := int32(len(batchOf(1, 0, values[0])))
	for limit, want := range map[int32]int{0: 1, size - 1: 1, 3*size - 1: 2, 9 * size: 4} {
		whole, partition := fetchRequest(0, anyEpoch), fetchRequest(0, anyEpoch)
		whole.MaxBytes, partition.Topics[0].Partitions[0].PartitionMaxBytes = limit, limit
		for _, req := range []*kmsg.FetchRequest{whole, partition} {
			if got, _, err := r.fetch(r.leader(), req); err != nil || len(got) != want {
				t.Errorf("limit %d: %d batches, %v; want %d", limit, len(got), err, want)
			}
		}
	}
	_, _, err := r.fetch(r.leader(), fetchRequest(5, anyEpoch))
	r.expect(err, kafka.OffsetOutOfRange)
}

func TestFetchGathersMinBytes(t *testing.T) {
	r := newRig(t)
	poll := fetchRequest(0, anyEpoch)
	poll.MinBytes, poll.MaxWaitMillis = 3*int32(len(batchOf(1, 0, "a"))), int32(patience.Milliseconds())
	call := r.dial(r.leader()).Send(poll, time.Now().Add(patience))
	for i, value := range []string{"a", "b", "c"} {
		r.store(int32(i), int64(i), value)
	}
	if got := r.values(result[*kmsg.FetchResponse](r, call).Topics[0].Partitions[0].RecordBatches); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}

func TestListOffsets(t *testing.T) {
	r := newRig(t, smallSegments)
	r.fill(10)
	for timestamp, want := range map[int64]int64{-1: 10, -2: 0, -3: 9, 0: 0, 1006: 6, 1010: -1} {
		if got, err := r.listOffset(r.leader(), timestamp); err != nil || got != want {
			t.Errorf("at %d: offset %d, %v; want %d", timestamp, got, err, want)
		}
	}
}

func TestRecordIsFoundByTimeThoughItsBatchStatesNone(t *testing.T) {
	r := newRig(t)
	b := batchOf(1, 0, "a")
	binary.BigEndian.PutUint64(b[35:], 0)
	b.Seal(b.Stamp())
	_, err := r.produce(r.leader(), produceRequest(-1, patience, b))
	r.must(err)
	if got, err := r.listOffset(r.leader(), 1000); err != nil || got != 0 {
		t.Errorf("offset %d, %v", got, err)
	}
}

func TestRequestForTooManyThingsIsRefused(t *testing.T) {
	r := newRig(t)
	req := &kmsg.OffsetFetchRequest{Group: groupID, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: make([]int32, 1<<14)}}}
	if _, err := r.dial(1).Request(r.ctx, req); err == nil {
		t.Error("it was answered")
	}
}

func TestTopicSettingsAreKeptOrRefused(t *testing.T) {
	r := newRig(t)
	for setting, want := range map[string]error{
		"min.insync.replicas=3": nil, "min.insync.replicas=0": kafka.InvalidConfiguration,
		"retention.ms=-1": nil, "retention.ms=-2": kafka.InvalidConfiguration, "cleanup.policy=compact": nil, "preallocate=true": kafka.InvalidConfiguration,
	} {
		name, value, _ := strings.Cut(setting, "=")
		req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: name + value, NumPartitions: -1, ReplicationFactor: -1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: &value}},
		}}}
		r.expect(wire.Error(ask[*kmsg.CreateTopicsResponse](r, 2, req).Topics[0].ErrorCode), want)
	}
}

func TestRefusedWriteWithoutAcksClosesTheConnection(t *testing.T) {
	r := newRig(t)
	c := r.raw(r.leader())
	c.send(produceRequest(0, patience, batchOf(1, 5, "out of order")), 9, 1)
	if n, err := c.Read(make([]byte, 1)); n > 0 || !errors.Is(err, io.EOF) {
		t.Errorf("read %d bytes, %v", n, err)
	}
}
