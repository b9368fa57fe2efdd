package main

import (
	"bufio"
	"bytes"
	"errors"
	"sync/atomic"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/printable"
)

// errEnough comes with the last message that --limit allows.
var errEnough = errors.New("the limit is reached")

// messagePrinter writes a line for each message.
type messagePrinter struct {
	out       *bufio.Writer
	terminal  bool
	json      bool
	separator separator
	limit     int64 // or 0 for none

	printed atomic.Int64
	blurred int64 // how many cannot be told from their lines
}

func (p *messagePrinter) print(m kafka.Message) (err error) {
	if p.json {
		err = writeJSON(p.out, encodeMessage(m))
	} else {
		err = p.printLine(m)
	}
	if p.printed.Add(1) == p.limit && err == nil {
		return errEnough
	}
	return err
}

// printLine keeps the bytes as they are for a file or a pipe, and makes them printable for a terminal.
func (p *messagePrinter) printLine(m kafka.Message) error {
	key, value := m.Key, m.Value
	if p.separator == "" {
		key = []byte{}
	}
	if p.terminal {
		key, value = []byte(printable.Text(string(key))), []byte(printable.Text(string(value)))
	} else if key == nil || value == nil || bytes.IndexByte(key, '\n') >= 0 || bytes.IndexByte(value, '\n') >= 0 ||
		len(key) > 0 && bytes.Contains(key, []byte(p.separator)) {
		p.blurred++
	}
	// A bufio.Writer keeps its first error for the last call.
	_, _ = p.out.Write(key)
	_, _ = p.out.WriteString(string(p.separator))
	_, _ = p.out.Write(value)
	return p.out.WriteByte('\n')
}

func (p *messagePrinter) status() string { return "printed " + counted(p.printed.Load(), "message") }
