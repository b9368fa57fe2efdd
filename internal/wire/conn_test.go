package wire_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echo(_ context.Context, req kmsg.Request) kmsg.Response {
	return &kmsg.FindCoordinatorResponse{Host: req.(*kmsg.FindCoordinatorRequest).CoordinatorKey}
}

func silence(ctx context.Context, _ kmsg.Request) kmsg.Response {
	<-ctx.Done()
	return nil
}

func question(text string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorKey: text}
}

func farOff() time.Time { return time.Now().Add(time.Hour) }

func connect(t *testing.T, script wiretest.Script) *wire.Conn {
	t.Helper()
	conn, err := wire.Dial(t.Context(), nil, wiretest.Start(t, script).Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func TestRequestsLeaveWithoutWaitingForAnswers(t *testing.T) {
	const n = 10
	var arrived sync.WaitGroup
	arrived.Add(n + 1) // and ApiVersions
	conn := connect(t, wiretest.Script{
		Received: func(kmsg.Request) { arrived.Done() },
		Answer: func(ctx context.Context, req kmsg.Request) kmsg.Response {
			arrived.Wait()
			return echo(ctx, req)
		},
	})
	var calls []*wire.Call
	for i := range n {
		calls = append(calls, conn.Send(question(strconv.Itoa(i)), farOff()))
	}
	for i, call := range calls {
		<-call.Done()
		if resp, err := call.Result(); err != nil || resp.(*kmsg.FindCoordinatorResponse).Host != strconv.Itoa(i) {
			t.Errorf("call %d got %+v, %v", i, resp, err)
		}
	}
}

func TestConcurrentCallersGetTheirOwnAnswers(t *testing.T) {
	conn := connect(t, wiretest.Script{Answer: echo})
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 50 {
				text := fmt.Sprint(caller, "/", i)
				if resp, err := question(text).RequestWith(t.Context(), conn); err != nil || resp.Host != text {
					t.Errorf("asked %s, got %+v, %v", text, resp, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestOnlyRequestsAfterAFailureCountAsNotSent(t *testing.T) {
	for name, tc := range map[string]struct {
		end  func(*wire.Conn)
		want error
	}{
		"Close":    {(*wire.Conn).Close, net.ErrClosed},
		"time-out": {func(c *wire.Conn) { c.Send(question("hasty"), time.Now()) }, os.ErrDeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, wiretest.Script{Answer: silence})
			inFlight := conn.Send(question("first"), farOff())
			tc.end(conn)
			if _, err := inFlight.Result(); !errors.Is(err, tc.want) || errors.Is(err, wire.ErrNotSent) {
				t.Errorf("the request in flight got %v", err)
			}
			if _, err := conn.Send(question("late"), farOff()).Result(); !errors.Is(err, wire.ErrNotSent) {
				t.Errorf("a later request got %v", err)
			}
			if err := conn.Err(); !errors.Is(err, tc.want) {
				t.Errorf("Err is %v", err)
			}
		})
	}
}

func TestRequestReportsItsContext(t *testing.T) {
	for range 30 {
		conn := connect(t, wiretest.Script{Answer: silence})
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Millisecond)
		_, err := conn.Request(ctx, question("anyone?"))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestCancelledRequestIsNotSentAndSparesTheConnection(t *testing.T) {
	conn := connect(t, wiretest.Script{Answer: echo})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := conn.Request(ctx, question("never")); !errors.Is(err, wire.ErrNotSent) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := conn.Request(t.Context(), question("still there?")); err != nil {
		t.Error(err)
	}
}

func TestVersionIsTheHighestThatBothSpeak(t *testing.T) {
	for _, tc := range []struct{ lowest, highest, want int16 }{{0, 6, 3}, {0, 2, 2}, {3, 6, 3}, {0, 0, -1}, {4, 6, -1}} {
		conn := connect(t, wiretest.Script{Answer: echo, Versions: []kmsg.ApiVersionsResponseApiKey{
			{ApiKey: kmsg.FindCoordinator.Int16(), MinVersion: tc.lowest, MaxVersion: tc.highest},
		}})
		resp, err := question("v").RequestWith(t.Context(), conn)
		if tc.want < 0 && (!errors.Is(err, kafka.UnsupportedVersion) || !errors.Is(err, wire.ErrNotSent) || wire.Retriable(err)) ||
			tc.want >= 0 && (err != nil || resp.Version != tc.want) {
			t.Errorf("%+v: got %+v, %v", tc, resp, err)
		}
	}
}

func TestPinnedRequestHasItsVersionOrIsNotSent(t *testing.T) {
	conn := connect(t, wiretest.Script{Answer: echo, Versions: []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.FindCoordinator.Int16(), MaxVersion: 2}}})
	if resp, err := conn.Request(t.Context(), wire.Pin(question("v"), 1)); err != nil || resp.GetVersion() != 1 {
		t.Errorf("got %+v, %v", resp, err)
	}
	if _, err := conn.Request(t.Context(), wire.Pin(question("v"), 3)); !errors.Is(err, kafka.UnsupportedVersion) {
		t.Errorf("got %v", err)
	}
}

// replying dials a peer that answers the first request with these bytes.
func replying(reply []byte) *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			if _, err := wire.ReadFrame(far, nil, 1<<10); err == nil {
				_, _ = far.Write(reply)
			}
			_ = far.Close()
		}()
		return near, nil
	}}
}

func TestDialRefusesAPeerThatIsNoBroker(t *testing.T) {
	for name, tc := range map[string]struct {
		reply []byte
		want  error
	}{
		"web server":           {[]byte("HTTP/1.1 400 Bad Request\r\n\r\n"), wire.ErrMalformed},
		"wrong correlation id": {framed([]byte("\x00\x00\x00\x09\x00\x00\x00\x00\x00\x00")), wire.ErrMalformed},
		"no correlation id":    {framed([]byte("\x00")), wire.ErrMalformed},
		"hang-up":              {nil, io.EOF},
		"error code":           {framed([]byte("\x00\x00\x00\x01\x00\x23\x00\x00\x00\x00")), kafka.UnsupportedVersion},
	} {
		if _, err := wire.Dial(t.Context(), replying(tc.reply), "mock:1"); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func FuzzFirstAnswer(f *testing.F) {
	f.Add(framed([]byte("\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00")))
	f.Add(framed([]byte("\x00\x00\x00\x01\x00\x00\x7f\xff\xff\xff")))
	f.Fuzz(func(t *testing.T, reply []byte) {
		conn, err := wire.Dial(t.Context(), replying(reply), "mock:1")
		if err != nil {
			return
		}
		defer conn.Close()
		if len(reply) < 14 || string(reply[4:10]) != "\x00\x00\x00\x01\x00\x00" {
			t.Fatalf("took %x for a good answer", reply)
		}
	})
}

func TestRetriable(t *testing.T) {
	for err, want := range map[error]bool{
		io.EOF:                         true,
		kafka.NotLeaderForPartition:    true,
		kafka.BrokerNotAvailable:       true,
		kafka.GroupLoadInProgress:      true,
		kafka.TopicAuthorizationFailed: false,
		kafka.OutOfOrderSequenceNumber: false,
	} {
		if got := wire.Retriable(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("Retriable(%v) = %v", err, got)
		}
	}
}

func TestRefusalKeepsTheBrokersWordsAsText(t *testing.T) {
	words := "no\x1b[2J\n"
	err := wire.Refusal(int16(kafka.PolicyViolation), &words)
	if want := `the broker says "no\x1b[2J\n": ` + kafka.PolicyViolation.Error(); !errors.Is(err, kafka.PolicyViolation) || err.Error() != want {
		t.Errorf("got %v", err)
	}
	if err := wire.Refusal(0, &words); err != nil {
		t.Errorf("code 0 gave %v", err)
	}
}
