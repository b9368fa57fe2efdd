package onceward_test

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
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

// readEach returns the files of both modules that have the extension, by name.
func readEach(t *testing.T, extension string) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case path.Ext(name) == extension:
			var content []byte
			content, err = os.ReadFile(name)
			files[name] = string(content)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func readAll(t *testing.T, extension string) string {
	return strings.Join(slices.Collect(maps.Values(readEach(t, extension))), "\n")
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

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notProse    = regexp.MustCompile("(?ms)^```.*?^```|`[^`\\n]*`|<!--.*?-->")
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// brokenLinks returns the links of a page that lead to no file of root, or to no heading in it.
func brokenLinks(root fs.FS, name, page string) (broken []string) {
	for _, match := range link.FindAllStringSubmatch(notProse.ReplaceAllString(page, ""), -1) {
		target, anchor := name, match[2]
		if match[1] != "" {
			target = path.Join(path.Dir(name), match[1])
		}
		_, err := fs.Stat(root, target)
		var text []byte
		if anchor != "" {
			text, err = fs.ReadFile(root, target)
		}
		isTarget := func(title []string) bool {
			return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
		}
		if err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(text), -1), isTarget) {
			broken = append(broken, match[0][1:])
		}
	}
	return broken
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	for name, page := range readEach(t, ".md") {
		for _, target := range brokenLinks(os.DirFS("."), name, page) {
			t.Errorf("%s links to %s, which does not exist", name, target)
		}
	}
}

func TestBrokenLinkIsNoticed(t *testing.T) {
	root := fstest.MapFS{"a.go": {}, "docs/b.md": {Data: []byte("# Pause, `Health` and lag\n")}}
	got := brokenLinks(root, "docs/b.md", "[1](../a.go) [2](a.go) [3](#pause-health-and-lag) [4](b.md#pause) [5](https://example.com) `f[T](x)`")
	if want := []string{"(a.go)", "(b.md#pause)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLimitsPagePointsToEveryListOfLimits(t *testing.T) {
	pages, lists := readEach(t, ".md"), 0
	for name, page := range pages {
		if path.Dir(name) != "docs" || !strings.Contains(page, "## Limits\n") {
			continue
		}
		lists++
		if target := "(" + path.Base(name) + "#limits)"; !strings.Contains(pages["docs/limits.md"], target) {
			t.Errorf("docs/limits.md has no link to %s", target)
		}
	}
	if lists == 0 {
		t.Error("no page lists limits")
	}
}
