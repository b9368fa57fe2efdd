package upstream

import (
	"bufio"
	"bytes"
	"context"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/integration/internal/service"
)

const (
	// atOnce is how many tests run side by side. Most of them wait.
	atOnce = 6
	// shownBytes is how much of a failed test's output is shown.
	shownBytes = 16 << 10
)

// suite is the tests of one package of another module.
type suite struct {
	pkg string
	env []string
	// timeout only ends a test that hangs.
	timeout string
	// required are the tests without which a run proves little.
	required []string
	leftOut  []omission

	// dir is the package's, where its tests find their files.
	dir string
}

// omission is tests that do not count, for one reason.
type omission struct {
	reason string
	// skipsItself means that they are run, and must skip themselves. Others are not run.
	skipsItself bool
	tests       []string
}

func (s suite) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(os.Getenv(builtVariable), path.Base(s.pkg)+".test"), args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.env...)
	service.DieWithParent(cmd)
	return cmd
}

// run gives each test a process of its own, so that a panic hides no other result.
func (s suite) run(t *testing.T) {
	s.dir = goCommand(t, "list", "-f", "{{.Dir}}", s.pkg)
	listed, err := s.command(t.Context(), "-test.list", "^Test").Output()
	if err != nil {
		t.Fatalf("list the tests of %s: %v", s.pkg, err)
	}
	names := strings.Fields(string(listed))
	var notRun []string
	omitted := 0
	for _, o := range s.leftOut {
		if omitted += len(o.tests); !o.skipsItself {
			notRun = append(notRun, o.tests...)
		}
	}

	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(atOnce)
	all := results{}
	for _, name := range s.requiredFirst(names) {
		if !slices.Contains(notRun, name) {
			running.Go(func() error {
				found := s.runOne(t, name, notRun)
				mu.Lock()
				defer mu.Unlock()
				maps.Copy(all, found)
				return nil
			})
		}
	}
	_ = running.Wait()

	for _, fault := range all.faults(s.leftOut, s.required) {
		t.Errorf("%s: %s", s.pkg, fault)
	}
	for _, name := range notRun {
		if !slices.Contains(names, name) && !s.hasSubtest(t, name) {
			t.Errorf("%s: %s is listed, and does not exist", s.pkg, name)
		}
	}
	t.Logf("%s: %d passed, %d left out", s.pkg, all.passes(), omitted)
}

// requiredFirst starts the longest tests first.
func (s suite) requiredFirst(names []string) []string {
	var first, rest []string
	for _, name := range names {
		if slices.ContainsFunc(s.required, func(r string) bool { return r == name || strings.HasPrefix(r, name+"/") }) {
			first = append(first, name)
		} else {
			rest = append(rest, name)
		}
	}
	return append(first, rest...)
}

func (s suite) runOne(t *testing.T, name string, notRun []string) results {
	var said, logged bytes.Buffer
	cmd := s.command(t.Context(), "-test.v=test2json", "-test.timeout", s.timeout, "-test.parallel", "16", "-test.run", exactly(name), "-test.skip", exactly(notRun...))
	cmd.Stdout, cmd.Stderr = &said, &logged
	err := cmd.Run()
	found := parse(said.String())
	if err != nil || found[name] == "" {
		t.Errorf("%s: %s ended with %v\n%s\n%s", s.pkg, name, err, tail(said.String()), tail(logged.String()))
	}
	return found
}

func tail(output string) string {
	return strings.ReplaceAll(output[max(0, len(output)-shownBytes):], frame, "")
}

// hasSubtest starts a subtest and ends it at once, since a test binary does not list them.
func (s suite) hasSubtest(t *testing.T, name string) (found bool) {
	ctx, stop := context.WithCancel(t.Context())
	cmd := s.command(ctx, "-test.v=test2json", "-test.timeout", s.timeout, "-test.run", exactly(name))
	said, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(said); !found && lines.Scan(); {
		found = parse(lines.Text())[name] != ""
	}
	stop()
	_ = cmd.Wait()
	return found
}
