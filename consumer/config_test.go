package consumer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
)

func TestNewReportsEveryProblem(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		config consumer.Config
		want   []string
	}{
		{consumer.Config{}, []string{"Brokers is empty", "GroupID is empty", "Topics is empty"}},
		{
			consumer.Config{
				Brokers: []string{"host:1"}, GroupID: "g", Topics: []string{"a"}, DeadLetterTopic: "a", InstanceID: "pod 1",
				Strategies: []consumer.Strategy{consumer.Sticky, consumer.Sticky, "random"}, Start: 3, Ordering: -1, MaxProcessingTime: 30, FetchBytes: 1 << 30,
			},
			[]string{
				"go round for ever", `InstanceID is "pod 1"`, "Strategies[1]", `Strategies[2] is "random"`, "Start is 3", "Ordering is -1",
				"MaxProcessingTime is 30ns", "FetchBytes is 1073741824",
			},
		},
		{
			consumer.Config{
				Brokers: []string{"no-port"}, GroupID: strings.Repeat("g", 40_000), Topics: []string{"fine", "two\nlines"},
				Workers: 10_001, MaxAttempts: -1, ParkAfter: -1, Window: -1, WindowBytes: -1, SessionTimeout: 30, DrainTimeout: 2 * time.Hour,
			},
			[]string{
				`Brokers[0]: "no-port"`, "GroupID has 40000 bytes", `"two\nlines"`, "Workers is 10001", "MaxAttempts is -1",
				"ParkAfter is -1ns", "Window is -1", "WindowBytes is -1", "SessionTimeout is 30ns", "DrainTimeout is 2h",
			},
		},
	} {
		_, err := consumer.New(c.config)
		if err == nil {
			t.Fatal("the Config was accepted")
		}
		lines := strings.Split(err.Error(), "\n")
		if len(lines) != len(c.want) {
			t.Fatalf("want %d problems, got:\n%v", len(c.want), err)
		}
		for i, want := range c.want {
			if !strings.Contains(lines[i], want) {
				t.Errorf("%q does not say %q", lines[i], want)
			}
		}
	}
}

func TestUnusedConsumerMakesNoConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	var tap tap
	r.must(r.consumer(consumer.Config{Dialer: tap.dialer()}).Close())
	if len(tap.conns) > 0 {
		t.Errorf("%d connections", len(tap.conns))
	}
}
