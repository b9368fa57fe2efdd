package manual_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// excused matches what is wrong in a program but right in an excerpt.
var excused = regexp.MustCompile(`declared and not used|imported (as \w+ )?and not used|missing function body`)

func goList(t *testing.T, args ...string) []string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal("go list:", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// knownPackages returns those that a page need not import.
func knownPackages(t *testing.T) []string {
	public := slices.DeleteFunc(goList(t, "-C", "../..", "-find", "./..."),
		regexp.MustCompile(`/(internal|cmd|examples)(/|$)`).MatchString)
	return append(public, "context", "crypto/tls", "database/sql", "errors", "fmt", "log", "log/slog", "net/http", "os",
		"testing", "time", "github.com/segmentio/kafka-go")
}

// compile type-checks the code of pages, which maps names to Markdown, and returns what is wrong by page.
func compile(t *testing.T, pages map[string]string) map[string]error {
	files, known := token.NewFileSet(), knownPackages(t)
	faults, parsed, imports := map[string]error{}, map[string]*ast.File{}, map[string]bool{}
	for name, text := range pages {
		file, err := parsePage(files, name, text, known)
		if err != nil {
			faults[name] = err
			continue
		}
		parsed[name] = file
		for _, spec := range file.Imports {
			imports[strings.Trim(spec.Path.Value, `"`)] = true
		}
	}
	exports := map[string]string{}
	listed := goList(t, slices.AppendSeq([]string{"-export", "-f", "{{.ImportPath}}={{.Export}}"}, maps.Keys(imports))...)
	for _, line := range listed {
		pkg, file, _ := strings.Cut(line, "=")
		exports[pkg] = file
	}
	compiled := importer.ForCompiler(files, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) })
	for name, file := range parsed {
		config := types.Config{Importer: compiled, Error: func(err error) {
			if !excused.MatchString(err.Error()) {
				faults[name] = errors.Join(faults[name], err)
			}
		}}
		_, _ = config.Check(name, files, []*ast.File{file}, nil) // Error has seen every error
	}
	return faults
}

func TestGoCodeInTheDocsCompiles(t *testing.T) {
	root, pages := os.DirFS("../.."), map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if goBlock.Match(text) {
			pages[name] = string(text)
		}
		return err
	})
	if err != nil || pages["README.md"] == "" {
		t.Fatalf("found no code in the README: %v", err)
	}
	for _, err := range compile(t, pages) {
		t.Error(err)
	}
}

func TestWrongCodeInAPageIsNoticed(t *testing.T) {
	const given = "<!-- The code on this page is compiled with:\nvar tx *sql.Tx\n-->\n"
	cases := map[string]struct{ code, want string }{
		"right.md":    {"unused := tx.Commit()", "<nil>"},
		"method.md":   {"p.Close()\np.Publish(ctx)", "method.md:5: p.Publish undefined"},
		"field.md":    {"_ = consumer.Config{Group: `a`}", "field.md:4: unknown field Group"},
		"name.md":     {"return bill(m)", "name.md:4: undefined: bill"},
		"function.md": {"func f() error { return 1 }", "function.md:4: cannot use 1"},
		"syntax.md":   {"for { ... }", "syntax.md:4: expected statement"},
	}
	pages := map[string]string{}
	for name, c := range cases {
		pages[name] = "# Title\n\n```go\n" + c.code + "\n```\n" + given
	}
	faults := compile(t, pages)
	for name, c := range cases {
		if got := fmt.Sprint(faults[name]); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
