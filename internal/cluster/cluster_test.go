package cluster_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inTurn starts a broker that gives these answers one after another.
func inTurn(t *testing.T, answers ...kmsg.Response) *wiretest.Server {
	var asked atomic.Int64
	t.Cleanup(func() {
		if int(asked.Load()) != len(answers) {
			t.Errorf("the broker was asked %d times, want %d", asked.Load(), len(answers))
		}
	})
	return wiretest.Start(t, wiretest.Script{Answer: func(context.Context, kmsg.Request) kmsg.Response {
		return answers[(int(asked.Add(1))-1)%len(answers)]
	}})
}

func newClient(t *testing.T, servers ...*wiretest.Server) *cluster.Client {
	t.Helper()
	var addrs []string
	for _, s := range servers {
		addrs = append(addrs, s.Addr())
	}
	c, err := cluster.New(addrs, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// metadata describes the topic "orders", with its partitions listed backwards.
func metadata(id byte, partitions ...cluster.Partition) *kmsg.MetadataResponse {
	topic := kmsg.MetadataResponseTopic{Topic: new("orders"), TopicID: [16]byte{id}}
	for i, p := range slices.Backward(partitions) {
		topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch})
	}
	return &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{topic}}
}

func noSuchTopic() *kmsg.MetadataResponse {
	resp := metadata(0)
	resp.Topics[0].ErrorCode = int16(kafka.UnknownTopicOrPartition)
	return resp
}

func led(leader, epoch int32) cluster.Partition {
	return cluster.Partition{Leader: leader, LeaderEpoch: epoch}
}

func TestNewNamesEveryBadAddress(t *testing.T) {
	_, err := cluster.New([]string{"nowhere", "fine:1", "x:y"}, nil)
	if err == nil || !strings.Contains(err.Error(), "Brokers[0]") || !strings.Contains(err.Error(), "Brokers[2]") {
		t.Errorf("got %v", err)
	}
	if _, err := cluster.New(nil, nil); err == nil {
		t.Error("no brokers were accepted")
	}
}

func TestRefreshNeverGoesBackInTime(t *testing.T) {
	for name, tc := range map[string]struct {
		second *kmsg.MetadataResponse
		want   []cluster.Partition
	}{
		"newer leader":     {metadata(1, led(3, 6), led(2, 5)), []cluster.Partition{led(3, 6), led(2, 5)}},
		"one older leader": {metadata(1, led(3, 4), led(3, 6)), []cluster.Partition{led(1, 5), led(3, 6)}},
		"fewer partitions": {metadata(1, led(1, 5)), []cluster.Partition{led(1, 5), led(2, 5)}},
		"re-created":       {metadata(2, led(3, 0)), []cluster.Partition{led(3, 0)}},
		"deleted":          {noSuchTopic(), nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(t, inTurn(t, metadata(1, led(1, 5), led(2, 5)), tc.second))
			if err := errors.Join(c.Refresh(t.Context(), "orders"), c.Refresh(t.Context(), "orders")); err != nil {
				t.Fatal(err)
			}
			if got := c.Topic("orders"); !slices.Equal(got.Partitions, tc.want) || (got.Err != nil) != (tc.want == nil) {
				t.Errorf("got %+v, want %v", got, tc.want)
			}
		})
	}
}

func TestPartitionsThatMakeNoSenseAreNotBelieved(t *testing.T) {
	for _, number := range []int32{-1, 0, 2} { // 0 comes twice
		resp := metadata(1, led(1, 0), led(1, 0))
		resp.Topics[0].Partitions[0].Partition = number
		c := newClient(t, inTurn(t, resp))
		if err := c.Refresh(t.Context(), "orders"); err != nil || c.Topic("orders").Err == nil {
			t.Errorf("partition %d: got %+v, %v", number, c.Topic("orders"), err)
		}
	}
}

func TestRequestMovesOnToBrokersThatItLearnedOf(t *testing.T) {
	other := inTurn(t, metadata(1, led(2, 1)))
	first := metadata(1, led(1, 0))
	first.Brokers = []kmsg.MetadataResponseBroker{other.Broker(2)}
	var gone atomic.Bool
	c := newClient(t, wiretest.Start(t, wiretest.Script{Answer: func(context.Context, kmsg.Request) kmsg.Response {
		if gone.Swap(true) {
			return nil
		}
		return first
	}}))
	if err := errors.Join(c.Refresh(t.Context(), "orders"), c.Refresh(t.Context(), "orders")); err != nil {
		t.Fatal(err)
	}
	if got := c.Topic("orders").Partitions[0]; got != led(2, 1) {
		t.Errorf("got %+v", got)
	}
}

func TestRotateAsksAnotherBroker(t *testing.T) {
	c := newClient(t, inTurn(t, metadata(1, led(1, 0))), inTurn(t, metadata(1, led(1, 0))))
	for range 2 {
		if err := c.Refresh(t.Context(), "orders"); err != nil {
			t.Fatal(err)
		}
		c.Rotate()
	}
}

func TestCoordinatorCanBeDialled(t *testing.T) {
	where := inTurn(t).Broker(7)
	c := newClient(t, inTurn(t,
		&kmsg.FindCoordinatorResponse{ErrorCode: int16(kafka.GroupCoordinatorNotAvailable)},
		&kmsg.FindCoordinatorResponse{NodeID: 7, Host: where.Host, Port: where.Port}))
	if _, err := c.Coordinator(t.Context(), "g"); !errors.Is(err, kafka.GroupCoordinatorNotAvailable) {
		t.Errorf("got %v", err)
	}
	if _, err := c.Dial(t.Context(), 7); !errors.Is(err, kafka.BrokerNotAvailable) {
		t.Errorf("dialling an unknown node gave %v", err)
	}
	if node, err := c.Coordinator(t.Context(), "g"); node != 7 || err != nil {
		t.Fatalf("got %d, %v", node, err)
	}
	conn, err := c.Dial(t.Context(), 7)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestCloseEndsARequestInProgressAndAllLaterOnes(t *testing.T) {
	asked := make(chan struct{})
	c := newClient(t, wiretest.Start(t, wiretest.Script{Answer: func(ctx context.Context, _ kmsg.Request) kmsg.Response {
		close(asked)
		<-ctx.Done()
		return nil
	}}))
	result := make(chan error)
	go func() { result <- c.Refresh(t.Context(), "orders") }()
	<-asked
	c.Close()
	if err := <-result; err == nil {
		t.Error("the request in progress succeeded")
	}
	if err := c.CreateTopic(t.Context(), "orders", 1); !errors.Is(err, net.ErrClosed) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a later request got %v", err)
	}
}

func TestCreateTopic(t *testing.T) {
	created := func(code kafka.Error) kmsg.Response {
		return &kmsg.CreateTopicsResponse{Topics: []kmsg.CreateTopicsResponseTopic{{Topic: "orders", ErrorCode: int16(code)}}}
	}
	one := metadata(1, led(1, 0))
	for name, tc := range map[string]struct {
		partitions int
		answers    []kmsg.Response
		want       error
	}{
		"new":               {1, []kmsg.Response{created(0), one}, nil},
		"exists":            {1, []kmsg.Response{created(kafka.TopicAlreadyExists), one}, nil},
		"slow to show":      {1, []kmsg.Response{created(kafka.NotController), created(0), noSuchTopic(), created(kafka.TopicAlreadyExists), one}, nil},
		"exists with fewer": {2, []kmsg.Response{created(kafka.TopicAlreadyExists), one}, kafka.TopicAlreadyExists},
		"forbidden":         {1, []kmsg.Response{created(kafka.TopicAuthorizationFailed)}, kafka.TopicAuthorizationFailed},
		"no partitions":     {0, nil, kafka.InvalidPartitionNumber},
	} {
		t.Run(name, func(t *testing.T) {
			if err := newClient(t, inTurn(t, tc.answers...)).CreateTopic(t.Context(), "orders", tc.partitions); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func TestCheckTopicName(t *testing.T) {
	for name, good := range map[string]bool{
		"orders": true, "A.b_c-9": true, "...": true, strings.Repeat("x", 249): true,
		"": false, ".": false, "..": false, "a/b": false, "a b": false, "é": false, "\xff": false, strings.Repeat("x", 250): false,
	} {
		if err := cluster.CheckTopicName(name); (err == nil) != good || !good && !errors.Is(err, kafka.InvalidTopic) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
