package onceward_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A name may be followed by that of a case in one of the shared suites.
	namedTest    = regexp.MustCompile(`\b((?:Test|Fuzz|Example|Benchmark)[A-Z]\w*)(?:/([A-Z]\w*))?`)
	declaredTest = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz|Example|Benchmark)\w*)\(`)
	quotedName   = regexp.MustCompile(`"([A-Z]\w*)"`)
)

// unknownTests returns the names in page that source does not define.
func unknownTests(page, source string) (unknown []string) {
	// The docs use TestName to stand for any.
	tests, cases := map[string]bool{"TestName": true}, map[string]bool{"": true}
	for _, match := range declaredTest.FindAllStringSubmatch(source, -1) {
		tests[match[1]] = true
	}
	for _, match := range quotedName.FindAllStringSubmatch(source, -1) {
		cases[match[1]] = true
	}
	for _, match := range namedTest.FindAllStringSubmatch(page, -1) {
		if !tests[match[1]] || !cases[match[2]] {
			unknown = append(unknown, match[0])
		}
	}
	return unknown
}

// readAll joins the files of both modules that have the extension.
func readAll(t *testing.T, extension string) string {
	var all strings.Builder
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case filepath.Ext(name) == extension:
			var content []byte
			content, err = os.ReadFile(name)
			all.Write(append(content, '\n'))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func TestEveryTestThatTheDocsNameExists(t *testing.T) {
	pages := readAll(t, ".md")
	if !namedTest.MatchString(pages) {
		t.Fatal("the docs name no test")
	}
	for _, name := range unknownTests(pages, readAll(t, ".go")) {
		t.Errorf("the docs name %s, which does not exist", name)
	}
}

func TestNameOfATestThatIsGoneIsNoticed(t *testing.T) {
	const source = "func TestKept(t *testing.T) { run(\"Case\") }\n// func TestGone(\n"
	got := unknownTests("`TestKept`, `TestKep`, `TestGone`, `TestKept/Case`, `TestKept/Other`, a Tester", source)
	if want := []string{"TestKep", "TestGone", "TestKept/Other"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
