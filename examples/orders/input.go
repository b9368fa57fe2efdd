package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/examples/orders/sales"
)

const (
	maxLineBytes  = 512 << 10 // so that any order fits in one message
	maxInputBytes = 256 << 20
	maxOrders     = 1_000_000 // in one input, and in one database
	shownDoubts   = 5
)

// input is what a file came to. Line numbers count from 1, blank lines included.
type input struct {
	orders   []entry
	rejected []rejection
}

// entry is a valid order with its encoding.
type entry struct {
	sales.Order
	body []byte
	line int // 0 if it is from an earlier run
}

type rejection struct {
	line   int
	reason error
}

func loadInput(opts options, stdin io.Reader) (input, error) {
	switch {
	case opts.input == "" && opts.serve != "":
		return input{}, nil
	case opts.input == "":
		return generate(generatedOrders), nil
	case opts.input == "-":
		return readInput(stdin)
	}
	file, err := os.Open(opts.input)
	if err != nil {
		return input{}, fmt.Errorf("--input: %w", err)
	}
	defer func() { _ = file.Close() }()
	return readInput(file)
}

// readInput reads JSON Lines. A bad line is a rejection; only an input that
// cannot be read, or is over its limits as a whole, is an error.
func readInput(r io.Reader) (in input, err error) {
	text, err := io.ReadAll(io.LimitReader(asUTF8(r), maxInputBytes+1))
	if err != nil {
		return input{}, fmt.Errorf("--input: %w", err)
	}
	if len(text) > maxInputBytes {
		return input{}, fmt.Errorf("the input is over the limit of %d MiB", maxInputBytes>>20)
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if line = trim(line); len(line) == 0 {
			continue
		}
		if len(in.orders)+len(in.rejected) == maxOrders {
			return input{}, fmt.Errorf("the input is over the limit of %s lines", grouped(maxOrders))
		}
		if len(line) > maxLineBytes {
			in.reject(number, fmt.Errorf("its %s bytes are over the limit of %d KiB", grouped(len(line)), maxLineBytes>>10))
		} else if o, err := parseOrder(line); err != nil {
			in.reject(number, err)
		} else {
			in.add(number, o)
		}
	}
	return in, nil
}

func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// trim also drops byte-order marks, which files that were joined have further on too.
func trim(text []byte) []byte { return bytes.Trim(text, " \t\r\n\ufeff") }

// explain lists the rejected lines, and the first few that are in doubt.
func (in *input) explain(w io.Writer) {
	for _, bad := range in.rejected {
		fmt.Fprintf(w, "line %d: %v\n", bad.line, bad.reason)
	}
	doubts := 0
	for _, e := range in.orders {
		if doubt := doubtAbout(e.Order); doubt != "" {
			if doubts++; doubts <= shownDoubts {
				fmt.Fprintf(w, "line %d: warning: %s\n", e.line, doubt)
			}
		}
	}
	if doubts > shownDoubts {
		fmt.Fprintf(w, "warning: more lines with such names: %s\n", grouped(doubts-shownDoubts))
	}
}

func (in *input) add(line int, o sales.Order) {
	in.orders = append(in.orders, entry{Order: o, body: encode(o), line: line})
}

func (in *input) reject(line int, reason error) {
	in.rejected = append(in.rejected, rejection{line, reason})
}
