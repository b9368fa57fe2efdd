package brokerproc

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/onceward/onceward/integration/internal/service"
)

const module = "github.com/onceward/onceward"

var built = sync.OnceValues(build)

// Build returns the path of the onceward command, as the checkout now has it. It
// is kept in the user's cache directory, so that test binaries share one build.
func Build() (string, error) { return built() }

// Command prepares a run of the onceward command, which ends with ctx or with the test binary.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	program, err := Build()
	cmd := exec.CommandContext(ctx, program, args...)
	if err != nil {
		cmd.Err = err
	}
	service.DieWithParent(cmd)
	return cmd
}

func build() (string, error) {
	listed, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout of %s: %w", module, err)
	}
	root := strings.TrimSpace(string(listed))
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "onceward", fmt.Sprintf("command-%.8x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	program := filepath.Join(dir, "onceward")
	if said, err := exec.Command("go", "-C", root, "build", "-buildvcs=false", "-o", program, "./cmd/onceward").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the command: %w\n%s", err, said)
	}
	return program, nil
}
