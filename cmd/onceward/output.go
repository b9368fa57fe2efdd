package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/printable"
)

// output is a command's standard output, for a person or, with --json, for a program.
type output struct {
	cmd  *cobra.Command
	json bool
}

func addOutputFlag(cmd *cobra.Command) *output {
	out := &output{cmd: cmd}
	cmd.Flags().BoolVar(&out.json, "json", false, "print JSON")
	return out
}

// show prints result as one line of JSON under --json, and otherwise what draw puts on the page.
func show[T any](out *output, result T, draw func(p *page)) error {
	if out.json {
		return writeJSON(out.cmd.OutOrStdout(), result)
	}
	var text bytes.Buffer
	p := &page{columns: tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	draw(p)
	_ = p.columns.Flush() // a Buffer takes everything
	_, err := text.WriteTo(out.cmd.OutOrStdout())
	return err
}

// page holds lines and tables. Whatever is put on it is made printable.
type page struct{ columns *tabwriter.Writer }

// row lines its cells up with those of the rows next to it. An empty cell is shown as a dash.
func (p *page) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = printable.Text(cell); cell == "" {
			shown[i] = "-"
		}
	}
	fmt.Fprintln(p.columns, strings.Join(shown, "\t"))
}

// line ends the table above it, if there is one.
func (p *page) line(text string) { fmt.Fprintln(p.columns, printable.Text(text)) }

// number is a cell for a count or an offset, and empty for a negative one, which stands for unknown.
func number[N int | int32 | int64](n N) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

// counted words a count of things that take an s.
func counted[N int | int32 | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// writeJSON writes one line. It also escapes the characters that JSON allows and a terminal acts on.
func writeJSON[T any](w io.Writer, value T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if !slices.ContainsFunc(encoded.Bytes(), func(b byte) bool { return b > '~' }) {
		_, err := encoded.WriteTo(w)
		return err
	}
	line := make([]byte, 0, encoded.Len())
	for _, r := range encoded.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err := w.Write(line)
	return err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && (isatty.IsTerminal(file.Fd()) || isatty.IsCygwinTerminal(file.Fd()))
}

// numbers is a cell for a list.
func numbers(list []int32) string {
	cells := make([]string, len(list))
	for i, n := range list {
		cells[i] = number(n)
	}
	return strings.Join(cells, ",")
}

// instant is a cell for a time, and empty for none.
func instant(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// warningsOf is the logger for a library that a command uses.
func warningsOf(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}
