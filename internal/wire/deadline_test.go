package wire_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

func TestOnlyTheDeadlineOfACallInFlightEndsTheConnection(t *testing.T) {
	for name, tc := range map[string]struct{ answered, idle, silent time.Duration }{
		"later than one that was met":   {time.Second, 0, time.Minute},
		"earlier than one that was met": {time.Minute, 0, time.Second},
		"after one has passed in peace": {time.Second, time.Hour, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			dial := wiretest.InMemory(wiretest.Script{Answer: func(ctx context.Context, req kmsg.Request) kmsg.Response {
				if req.(*kmsg.FindCoordinatorRequest).CoordinatorKey == "silent" {
					<-ctx.Done()
					return nil
				}
				return req.ResponseKind()
			}})
			conn, err := wire.Dial(t.Context(), &kafka.Dialer{DialFunc: dial}, "mock:1")
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if _, err := conn.Send(question("answered"), time.Now().Add(tc.answered)).Result(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(tc.idle)
			start := time.Now()
			_, err = conn.Send(question("silent"), start.Add(tc.silent)).Result()
			if took := time.Since(start); !errors.Is(err, os.ErrDeadlineExceeded) || took != tc.silent {
				t.Errorf("%s: got %v after %v", name, err, took)
			}
		})
	}
}
