package main

import (
	"bufio"
	"bytes"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/segmentio/kafka-go"
)

// errEnough comes with the last message that --limit allows.
var errEnough = errors.New("the limit is reached")

// messagePrinter writes a line for each message.
type messagePrinter struct {
	out       *bufio.Writer
	terminal  bool
	json      bool
	separator string
	limit     int64 // or 0 for none

	printed atomic.Int64
	blurred int64 // how many cannot be told from their lines
}

func (p *messagePrinter) print(m kafka.Message) (err error) {
	if p.json {
		err = writeJSON(p.out, encodeMessage(m))
	} else {
		_, err = p.out.Write(append(p.line(m), '\n'))
	}
	if p.printed.Add(1) == p.limit && err == nil {
		return errEnough
	}
	return err
}

// line keeps the bytes as they are for a file or a pipe, and makes them printable for a terminal.
func (p *messagePrinter) line(m kafka.Message) []byte {
	key, value := m.Key, m.Value
	if p.separator == "" {
		key = []byte{}
	}
	if p.terminal {
		key, value = []byte(printable(string(key))), []byte(printable(string(value)))
	} else if key == nil || value == nil || bytes.IndexByte(key, '\n') >= 0 || bytes.IndexByte(value, '\n') >= 0 {
		p.blurred++
	}
	return slices.Concat(key, []byte(p.separator), value)
}

func (p *messagePrinter) status() string { return "printed " + counted(p.printed.Load(), "message") }
