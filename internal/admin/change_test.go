package admin

import (
	"context"
	"errors"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

func relayedClient(t *testing.T) (*Client, *wiretest.Relay) {
	t.Helper()
	relay := new(wiretest.Relay)
	client, err := New(brokertest.New(t).Addrs(), relay.Dialer())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client, relay
}

func TestAChangeIsRepeatedOnlyIfItSurelyHadNoEffect(t *testing.T) {
	client, relay := relayedClient(t)
	answer := func(code kafka.Error) wiretest.Intercept {
		return func(req kmsg.Request, _ func() kmsg.Response) kmsg.Response {
			return &kmsg.CreateTopicsResponse{Version: req.GetVersion(), Topics: []kmsg.CreateTopicsResponseTopic{{ErrorCode: int16(code)}}}
		}
	}
	for name, c := range map[string]struct {
		fault wiretest.Intercept
		want  error
	}{
		"lost":    {wiretest.LoseAnswer, ErrUnconfirmed},
		"slow":    {answer(kafka.RequestTimedOut), ErrUnconfirmed},
		"moved":   {answer(kafka.NotController), nil},
		"refused": {answer(kafka.PolicyViolation), kafka.PolicyViolation},
	} {
		happened := relay.Once(kmsg.CreateTopics, c.fault)
		err := client.CreateTopic(t.Context(), NewTopic{Name: name, Partitions: 1})
		if <-happened; !errors.Is(err, c.want) || errors.Is(err, ErrUnconfirmed) != errors.Is(c.want, ErrUnconfirmed) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestAMoveWithoutAnAnswerIsUnconfirmed(t *testing.T) {
	client, relay := relayedClient(t)
	if err := client.CreateTopic(t.Context(), NewTopic{Name: "t", Partitions: 1}); err != nil {
		t.Fatal(err)
	}
	if err := client.MoveGroup(t.Context(), "g", []Move{{Topic: "t", To: 1}}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	relay.Once(kmsg.OffsetCommit, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
		forward()
		cancel()
		return nil
	})
	if err := client.MoveGroup(ctx, "g", []Move{{Topic: "t", To: 2}}); !errors.Is(err, ErrUnconfirmed) {
		t.Errorf("got %v", err)
	}
	if g, err := client.Group(t.Context(), "g"); err != nil || g.Offsets[0].Committed != 2 {
		t.Errorf("the move was not made: %+v, %v", g, err)
	}
}
