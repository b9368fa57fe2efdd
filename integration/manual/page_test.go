// Package manual_test compiles the Go code in the project's Markdown files. It
// is in this module because the pages also show libraries that the root does not need.
//
// A block is the body of a function that returns an error, unless it starts with
// a function or type. It may use the names in [common] and the public packages.
// A page declares what else it assumes, as Go, in a comment:
//
//	<!-- The code on this page is compiled with:
//	import "gorm.io/gorm"
//	var base *gorm.DB
//	-->
package manual_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// common holds the variables that any page may use, with their types.
var common = map[string]string{
	"addrs": "[]string",
	"body":  "[]byte",
	"box":   "*outbox.Outbox",
	"c":     "*consumer.Consumer",
	"ctx":   "context.Context",
	"db":    "*sql.DB",
	"err":   "error",
	"m":     "*consumer.Message",
	"p":     "*producer.Producer",
	"store": "*sqldedup.Store",
	"t":     "*testing.T",
	"tx":    "*sqldedup.Tx",
}

var (
	goBlock  = regexp.MustCompile("(?ms)^ *```go\r?\n(.*?)^ *```")
	assumed  = regexp.MustCompile(`(?s)<!-- The code on this page is compiled with:(.*?)-->`)
	topLevel = regexp.MustCompile(`^(\s*//.*\n)*\s*(func|type) `)
)

// parsePage turns the Go blocks of a page into one file, whose positions are
// those in the page. It imports those of the packages that the code may refer to.
func parsePage(files *token.FileSet, name, text string, packages []string) (*ast.File, error) {
	located := func(match []int) string {
		return fmt.Sprintf("\n//line %s:%d\n%s", name, 1+strings.Count(text[:match[2]], "\n"), text[match[2]:match[3]])
	}
	var code strings.Builder
	if match := assumed.FindStringSubmatchIndex(text); match != nil {
		code.WriteString(located(match))
	}
	for _, match := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		if topLevel.MatchString(text[match[2]:match[3]]) {
			code.WriteString(located(match))
		} else {
			fmt.Fprintf(&code, "\nfunc _() error {%s\nreturn nil\n}\n", located(match))
		}
	}
	own, err := parser.ParseFile(files, "", "package page\n"+code.String(), parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	taken := declaredIn(own)
	for _, name := range slices.Sorted(maps.Keys(common)) {
		if !taken[name] {
			fmt.Fprintf(&code, "\nvar %s %s", name, common[name])
		}
	}
	head := "package page\n"
	for _, pkg := range packages {
		if name := packageName(pkg); !taken[name] && strings.Contains(code.String(), name+".") {
			head += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return parser.ParseFile(files, "", head+code.String(), parser.SkipObjectResolution)
}

func packageName(importPath string) string {
	return strings.TrimSuffix(path.Base(importPath), "-go")
}

// declaredIn returns the names of a file's imports, functions, types and variables.
func declaredIn(file *ast.File) map[string]bool {
	names := map[string]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.File, *ast.GenDecl:
			return true
		case *ast.ImportSpec:
			if node.Name != nil {
				names[node.Name.Name] = true
			} else {
				names[packageName(strings.Trim(node.Path.Value, `"`))] = true
			}
		case *ast.FuncDecl:
			if node.Recv == nil {
				names[node.Name.Name] = true
			}
		case *ast.TypeSpec:
			names[node.Name.Name] = true
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names[name.Name] = true
			}
		}
		return false
	})
	return names
}
