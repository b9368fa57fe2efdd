package redisstore_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/redistest"
)

// The package's own tests have no server, so there its example is only compiled.
func TestExampleOfDoPrintsWhatItSays(t *testing.T) {
	t.Parallel()
	example, err := filepath.Abs("../../dedup/redisdedup/example_do_test.go")
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(example)
	server, dir := redistest.Private(t).Options(), t.TempDir()
	checked := strings.NewReplacer(
		"127.0.0.1:6379", ":"+server.Password+"@"+server.Addr, "With an empty Redis at that address, it prints:", "Output:",
	).Replace(string(source))
	replacement, overlay := filepath.Join(dir, "example"), filepath.Join(dir, "overlay.json")
	mapping, _ := json.Marshal(map[string]map[string]string{"Replace": {example: replacement}})
	if err = errors.Join(err, os.WriteFile(replacement, []byte(checked), 0o600), os.WriteFile(overlay, mapping, 0o600)); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(checked, server.Addr) {
		t.Fatal("the example has another address, and would not reach this test's server")
	}
	out, err := exec.CommandContext(t.Context(), "go", "-C", filepath.Dir(example), "test", "-overlay", overlay, "-vet=off", "-count=1", "-v", "-run", "ExampleGuard_Do").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: ExampleGuard_Do") {
		t.Errorf("%v\n%s", err, out)
	}
}
