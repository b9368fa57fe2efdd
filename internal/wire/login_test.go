package wire_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

// strict treats sessions as Kafka does: it takes up one request at a time, hangs
// up on one that comes too late, and allows a renewal once a second.
type strict struct {
	lifetime          time.Duration
	expiry, renewedAt time.Time
	logins, maxLogins int
	waits             []int32
}

func (s *strict) answer(_ context.Context, req kmsg.Request) kmsg.Response {
	switch req := req.(type) {
	case *kmsg.SASLHandshakeRequest:
		if time.Since(s.renewedAt) < time.Second {
			return nil
		} else if s.logins > 0 {
			s.renewedAt = time.Now()
		}
		return new(kmsg.SASLHandshakeResponse)
	case *kmsg.SASLAuthenticateRequest:
		if s.logins++; s.logins > s.maxLogins {
			return &kmsg.SASLAuthenticateResponse{ErrorCode: int16(kafka.SASLAuthenticationFailed)}
		}
		s.expiry = time.Now().Add(s.lifetime)
		return &kmsg.SASLAuthenticateResponse{SessionLifetimeMillis: s.lifetime.Milliseconds()}
	case *kmsg.FetchRequest:
		if time.Now().Before(s.expiry) {
			s.waits = append(s.waits, req.MaxWaitMillis)
			time.Sleep(time.Duration(req.MaxWaitMillis) * time.Millisecond)
			return new(kmsg.FetchResponse)
		}
	}
	return nil
}

func (s *strict) dial(t *testing.T) *wire.Conn {
	conn, err := wire.Dial(t.Context(), &kafka.Dialer{DialFunc: wiretest.InMemory(wiretest.Script{Answer: s.answer}), SASLMechanism: plain.Mechanism{}}, "mock:1")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func TestRenewalLosesNoRequestAndKeepsOrder(t *testing.T) {
	for _, lifetime := range []time.Duration{300 * time.Millisecond, time.Second, 5 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			broker := &strict{lifetime: lifetime, maxLogins: 1000}
			conn := broker.dial(t)
			var calls []*wire.Call
			var waits []int32
			for i := range int32(200) {
				if waits = append(waits, i+i%7/6*6000); i%50 == 49 { // long polls among short ones, and pauses
					time.Sleep(2 * lifetime)
				}
				calls = append(calls, conn.Send(&kmsg.FetchRequest{MaxWaitMillis: waits[i]}, time.Now().Add(30*time.Second)))
				if _, err := calls[max(0, i-4)].Result(); err != nil {
					t.Fatalf("with sessions of %v: %v", lifetime, err)
				}
			}
			if _, err := calls[len(calls)-1].Result(); err != nil || !slices.Equal(broker.waits, waits) || broker.logins < 4 {
				t.Errorf("with sessions of %v: %d logins, and %d requests in the order %v: %v", lifetime, broker.logins, len(broker.waits), broker.waits, err)
			}
		})
	}
}

func TestALongSessionStillPipelines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, start := (&strict{lifetime: time.Hour, maxLogins: 1}).dial(t), time.Now()
		conn.Send(&kmsg.FetchRequest{MaxWaitMillis: 1000}, start.Add(time.Minute))
		last := conn.Send(new(kmsg.FetchRequest), start.Add(time.Minute))
		waited := time.Since(start)
		if _, err := last.Result(); waited > 0 || err != nil {
			t.Errorf("Send took %v, and gave %v", waited, err)
		}
	})
}

func TestARefusedRenewalIsFinalAndSparesWhatIsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, deadline := (&strict{lifetime: time.Second, maxLogins: 1}).dial(t), time.Now().Add(time.Minute)
		poll := conn.Send(&kmsg.FetchRequest{MaxWaitMillis: 2000}, deadline)
		_, err := conn.Send(new(kmsg.FetchRequest), deadline).Result()
		if !errors.Is(err, wire.ErrNotSent) || !errors.Is(err, kafka.SASLAuthenticationFailed) || wire.Retriable(err) {
			t.Errorf("got %v", err)
		}
		if _, err := poll.Result(); err != nil {
			t.Error(err)
		}
	})
}

func TestAClientWithoutAMechanismLearnsThatItNeedsOne(t *testing.T) {
	dial := wiretest.InMemory(wiretest.Script{Mechanisms: []string{"SCRAM-SHA-512"}, Answer: func(context.Context, kmsg.Request) kmsg.Response { return nil }})
	err := dialAndAsk(t.Context(), &kafka.Dialer{DialFunc: dial}, "mock:1")
	if wire.Retriable(err) || !strings.Contains(fmt.Sprint(err), "SCRAM-SHA-512") {
		t.Errorf("got %v", err)
	}
}

// raw is an answer of any bytes.
type raw struct {
	kmsg.Response
	body []byte
}

func (raw) IsFlexible() bool             { return false } // so that body has the header's tags too
func (r raw) AppendTo(dst []byte) []byte { return append(dst, r.body...) }

func FuzzAnswer(f *testing.F) {
	for key := range int16(kmsg.SASLAuthenticate + 1) {
		if resp := kmsg.ResponseForKey(key); resp != nil {
			resp.SetVersion(resp.MaxVersion())
			f.Add(key, resp.AppendTo([]byte{0}))
		}
	}
	f.Fuzz(func(t *testing.T, key int16, body []byte) {
		req := kmsg.RequestForKey(key)
		if req == nil {
			return
		}
		dial := wiretest.InMemory(wiretest.Script{Answer: func(_ context.Context, req kmsg.Request) kmsg.Response { return raw{req.ResponseKind(), body} }})
		conn, err := wire.Dial(t.Context(), &kafka.Dialer{DialFunc: dial}, "mock:1")
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		resp, err := conn.Request(t.Context(), req)
		if err == nil && reflect.TypeOf(resp) != reflect.TypeOf(req.ResponseKind()) || err != nil && resp != nil {
			t.Fatalf("got %T and %v", resp, err)
		}
	})
}
