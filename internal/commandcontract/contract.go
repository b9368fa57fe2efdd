// Package commandcontract holds what the onceward command must do on any
// cluster, so that one suite runs on both Onceward's broker and Kafka.
package commandcontract

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"
)

// Target is the command and a cluster of three nodes.
type Target struct {
	Addrs []string
	// Name returns an unused name for a topic or a group.
	Name func(t testing.TB) string
	// Execute runs the command, and interrupts it when ctx ends. The error has what the command printed of it.
	Execute func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error
}

// Run runs the suite, in parallel subtests.
func Run(t *testing.T, target Target) {
	for name, test := range map[string]func(*shell){
		"TopicFromCreationToDeletion": topicFromCreationToDeletion,
		"GrowingNeedsConsent":         growingNeedsConsent,
		"RoundTripKeepsEveryByte":     roundTripKeepsEveryByte,
		"OnlyCommittedMessages":       onlyCommittedMessages,
		"BadLineIsNamed":              badLineIsNamed,
		"RefusedLineIsNamed":          refusedLineIsNamed,
		"Follow":                      follow,
		"GroupLagAndReset":            groupLagAndReset,
		"ActiveGroupIsLeftAlone":      activeGroupIsLeftAlone,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			test(&shell{t, ctx, target})
		})
	}
}

// shell is one test's use of the command.
type shell struct {
	*testing.T
	ctx    context.Context
	target Target
}

func (s *shell) execute(ctx context.Context, stdin io.Reader, stdout io.Writer, args []string) error {
	return s.target.Execute(ctx, stdin, stdout, append(args, "--brokers", strings.Join(s.target.Addrs, ","))...)
}

// feed returns the output of a command that must succeed.
func (s *shell) feed(stdin string, args ...string) string {
	s.Helper()
	var out strings.Builder
	if err := s.execute(s.ctx, strings.NewReader(stdin), &out, args); err != nil {
		s.Fatalf("%q: %v", args, err)
	}
	return out.String()
}

func (s *shell) run(args ...string) string {
	s.Helper()
	return s.feed("", args...)
}

// refused returns the output of a command that must fail with words in its error.
func (s *shell) refused(words, stdin string, args ...string) string {
	s.Helper()
	var out strings.Builder
	if err := s.execute(s.ctx, strings.NewReader(stdin), &out, args); err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("%q: got %v, want an error with %q", args, err, words)
	}
	return out.String()
}

// start runs a command until stop, which demands that it ends well.
func (s *shell) start(args ...string) (stdout io.Reader, stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	r, w := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := s.execute(ctx, strings.NewReader(""), w, args)
		w.CloseWithError(err)
		ended <- err
	}()
	return r, func() {
		s.Helper()
		cancel()
		if rest, _ := io.ReadAll(r); len(rest) > 0 {
			s.Errorf("%q also printed %q", args, rest)
		}
		if err := <-ended; err != nil {
			s.Errorf("%q: %v", args, err)
		}
	}
}

// topic creates one of a single partition.
func (s *shell) topic(flags ...string) string {
	s.Helper()
	name := s.target.Name(s)
	s.run(append([]string{"topic", "create", name, "--partitions", "1", "--replicas", "3"}, flags...)...)
	return name
}

func (s *shell) equal(got, want string) {
	s.Helper()
	if got != want {
		s.Fatalf("got %q, want %q", got, want)
	}
}

// shows compares words, so that the width of columns does not matter.
func (s *shell) shows(output, words string) {
	s.Helper()
	if !strings.Contains(strings.Join(strings.Fields(output), " "), words) {
		s.Fatalf("%q is not in:\n%s", words, output)
	}
}

func query[T any](s *shell, args ...string) (result T) {
	s.Helper()
	if err := json.Unmarshal([]byte(s.run(append(args, "--json")...)), &result); err != nil {
		s.Fatal(err)
	}
	return result
}
