package broker_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/gate"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/txn"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// inventor makes requests of extreme values and of what answers have held under the same field name.
type inventor struct {
	*rand.Rand
	heard map[string][]reflect.Value
}

func oneOf[T any](in *inventor, choices ...T) T { return choices[in.IntN(len(choices))] }

func (in *inventor) fill(name string, v reflect.Value) {
	if known := in.heard[name+v.Type().String()]; len(known) > 0 && in.IntN(4) > 0 {
		v.Set(known[len(known)-1-in.IntN(min(len(known), 3))])
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, part := range v.Fields() {
			if field.IsExported() {
				in.fill(field.Name, part)
			}
		}
	case reflect.Pointer:
		if in.IntN(4) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			in.fill(name, v.Elem())
		}
	case reflect.Slice:
		if name == "Records" {
			v.SetBytes(in.batch())
		} else if n := oneOf(in, -1, 0, 1, 1, 1, 1, 2, 3); n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			for i := range n {
				in.fill(strings.TrimSuffix(name, "s"), v.Index(i))
			}
		}
	case reflect.String:
		v.SetString(oneOf(in, "orders", "orders", "orders", "orders", "", "other", "__consumer_offsets", "1", "-1", "../x\x00\xff", strings.Repeat("n", 300),
			"retention.ms", "cleanup.policy", "compact", "segment.bytes", "min.insync.replicas"))
	case reflect.Bool:
		v.SetBool(in.IntN(2) == 0)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		least := int64(math.MinInt64) >> (64 - v.Type().Bits())
		if v.SetInt(oneOf(in, 0, 0, 0, 0, -1, -1, 1, 1, 2, 4, -2, least, -(least + 1))); strings.HasSuffix(name, "TimeoutMillis") && in.IntN(4) > 0 {
			v.SetInt(100)
		}
	}
}

func (in *inventor) batch() []byte {
	var b record.Builder
	b.Add(&record.Record{Key: []byte("k"), Value: []byte("v")})
	var stamp record.Stamp
	in.fill("", reflect.ValueOf(&stamp).Elem())
	batch := b.Finish(stamp)
	if in.IntN(2) == 0 {
		batch.SealTransactional(stamp)
	}
	return batch
}

func (in *inventor) hear(name string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		in.hear(name, v.Elem())
	case reflect.Struct:
		for field, part := range v.Fields() {
			if field.IsExported() {
				in.hear(field.Name, part)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			in.hear(name, v.Index(i))
		}
	case reflect.String, reflect.Array, reflect.Int16, reflect.Int32, reflect.Int64:
		if key := name + v.Type().String(); !v.IsZero() && (!v.CanInt() || v.Int() > 0) {
			in.heard[key] = append(in.heard[key], v)
		}
	}
}

func (in *inventor) request(served []kmsg.ApiVersionsResponseApiKey) kmsg.Request {
	if in.IntN(8) == 0 {
		return in.peerRequest()
	}
	api := oneOf(in, served...)
	req := kmsg.RequestForKey(api.ApiKey)
	in.fill("", reflect.ValueOf(req).Elem())
	req.SetVersion(api.MinVersion + int16(in.IntN(int(api.MaxVersion-api.MinVersion+1))))
	return req
}

func (in *inventor) peerRequest() kmsg.Request {
	key := oneOf[int16](in, peer.CopyKey, wire.FirstPrivateKey+int16(in.IntN(10)), wire.FirstPrivateKey+int16(in.IntN(10)))
	if key == peer.FetchKey {
		req := peer.NewFetch()
		in.fill("", reflect.ValueOf(req.FetchRequest).Elem())
		req.Version = peer.FetchVersion
		return req
	}
	args := reflect.New(oneOf(in, reflect.TypeFor[controller.Term](), reflect.TypeFor[txn.Enrolment](), reflect.TypeFor[replica.Wanted](), reflect.TypeFor[int64](), reflect.TypeFor[struct {
		Ending     replica.Ending
		Partitions []controller.Term
	}]()))
	in.fill("ProducerID", args.Elem())
	body, _ := json.Marshal(args.Interface())
	return &peer.Blob{Kind: key, Body: body}
}

// FuzzRequests sends a running node invented requests, as a peer so that none
// is kept from its handler. Each byte of damage goes into one of them.
func FuzzRequests(f *testing.F) {
	f.Add(uint64(1), []byte{})
	f.Add(uint64(2), []byte(strings.Repeat("\x00\x01\x7f\x80\xff", 40)))
	f.Fuzz(func(t *testing.T, seed uint64, damage []byte) {
		security := broker.Security{ClusterSecret: "known to the fuzzer"}
		g := startGuarded(t, 1, security)
		g.store(nil, 100)
		keys, err := gate.New(gate.Config(security), gate.Placement{})
		g.must(err)
		in := &inventor{rand.New(rand.NewPCG(seed, 0)), map[string][]reflect.Value{}}
		in.hear("", reflect.ValueOf(g.connect().ask(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("orders")}}})))
		in.heard["Topiccontroller.TopicID"] = []reflect.Value{in.heard["TopicID[16]uint8"][0].Convert(reflect.TypeOf(controller.Term{}.Partition.Topic))}
		served := g.connect().ask(new(kmsg.ApiVersionsRequest)).(*kmsg.ApiVersionsResponse).ApiKeys

		var socket net.Conn
		for i := range 500 {
			if socket == nil {
				socket, err = keys.Door(0, nil).ToPeer(0, nil)(g.ctx, "tcp", g.Addrs()[0])
				g.must(err)
			}
			req := in.request(served)
			frame := requestFrame(req)
			if at := in.IntN(len(frame) - 4); i < len(damage) {
				frame[4+at] = damage[i]
			}
			if !in.exchange(socket, req, frame) {
				_, socket = socket.Close(), nil
			}
		}
		if socket != nil {
			_ = socket.Close()
		}
		if !g.connect().served() || strings.Contains(g.logged(), "panic") {
			t.Fatal(g.logged())
		}
	})
}

// exchange abandons a request that waits, as many rightly do.
func (in *inventor) exchange(socket net.Conn, req kmsg.Request, frame []byte) (answered bool) {
	_ = socket.SetDeadline(time.Now().Add(10 * time.Millisecond))
	_, _ = socket.Write(frame)
	answer, err := wire.ReadFrame(socket, nil, 1<<30)
	if err != nil {
		return false
	}
	resp, body := req.ResponseKind(), answer[4:]
	if wire.HasFlexibleHeader(resp) && len(body) > 0 {
		body = body[1:]
	}
	if resp.ReadFrom(body) == nil {
		in.hear("", reflect.ValueOf(resp))
	}
	return true
}
