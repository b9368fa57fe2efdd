package upstream

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/service"
)

// builtVariable names the folder with the test binaries, and is set only inside a namespace.
const builtVariable = "ONCEWARD_UPSTREAM_BUILT"

// inNamespace builds the tests of some packages, and then runs the calling test again
// in a network namespace of its own. Only there does it call run.
func inNamespace(t *testing.T, packages []string, run func()) {
	t.Parallel()
	if os.Getenv(builtVariable) != "" {
		expectOnlyLoopback(t)
		run()
		return
	}
	// Building may download modules, which the namespace cannot.
	if _, err := brokerproc.Build(); err != nil {
		t.Fatal(err)
	}
	built := t.TempDir()
	goCommand(t, append([]string{"test", "-c", "-vet=off", "-o", built + string(filepath.Separator)}, packages...)...)

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net",
		"sh", "-c", `PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"`, "sh", self, "-test.run", exactly(t.Name()), "-test.v=test2json")
	cmd.Env = append(os.Environ(), builtVariable+"="+built)
	service.DieWithParent(cmd)
	said, err := cmd.CombinedOutput()
	for line := range strings.Lines(string(said)) {
		if !strings.HasPrefix(line, frame) {
			_, _ = t.Output().Write([]byte(line))
		}
	}
	if err != nil || parse(string(said))[t.Name()] != passed {
		t.Fatalf("the test did not pass in its network namespace: %v", err)
	}
}

func expectOnlyLoopback(t *testing.T) {
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("interface %s is up, so the tests could reach other hosts", i.Name)
		}
	}
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = t.Output()
	said, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %q: %v", args, err)
	}
	return strings.TrimSpace(string(said))
}
