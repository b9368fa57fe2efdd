package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/segmentio/kafka-go"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/producer"
)

const (
	// lineFactor is how much longer than the largest message a line may be, since escapes and field names take room.
	lineFactor = 16
	// readSize is how much of the input is asked for at a time, until a line is longer.
	readSize = 64 << 10
	// maxIDPrefix leaves room for any line number within dedup.MaxIDBytes.
	maxIDPrefix = 200
)

// inputFormat says how "produce" makes messages of lines.
type inputFormat struct {
	json, raw         bool
	separator         separator
	keyField, idField string
	idPrefix          string
	lines             lineSet
	maxMessage        int
}

// inputLine is a message and where it stood. Lines count from 1, blank ones included.
type inputLine struct {
	number  int
	message kafka.Message
	err     error
}

// read yields a message for each of f.lines that is not blank. A line with an error is the last.
func (f *inputFormat) read(r io.Reader) iter.Seq[inputLine] {
	return func(yield func(inputLine) bool) {
		if !f.raw {
			r = asUTF8(r)
		}
		source := &watchedReader{Reader: r}
		lines, number := bufio.NewScanner(source), 1
		lines.Buffer(make([]byte, min(readSize, f.maxMessage)), lineFactor*f.maxMessage)
		lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			if end := bytes.IndexByte(data, '\n'); end >= 0 {
				return end + 1, data[:end], nil
			} else if atEOF && len(data) > 0 && source.failure == nil { // else the line may be cut short
				return len(data), data, nil
			}
			return 0, nil, nil
		})
		for wanted := f.lines; lines.Scan(); number++ {
			if number > wanted[0].last {
				if wanted = wanted[1:]; len(wanted) == 0 {
					return
				}
			}
			line := lines.Bytes()
			if !f.raw { // files that were joined have their byte order marks in the middle
				line = bytes.TrimPrefix(bytes.TrimRight(line, "\r"), []byte("\ufeff"))
			}
			if number < wanted[0].first || !f.raw && len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			message, err := f.parse(append([]byte{}, line...))
			if f.idPrefix != "" && !hasID(message) {
				message = producer.WithID(message, f.idPrefix+"/"+strconv.Itoa(number))
			}
			if err == nil {
				err = f.checkSize(message)
			}
			if !yield(inputLine{number, message, err}) || err != nil {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(inputLine{number: number, err: fmt.Errorf("it is far longer than the topic's max.message.bytes, %d", f.maxMessage)})
		} else if err != nil {
			yield(inputLine{number: number, err: err})
		}
	}
}

func hasID(m kafka.Message) bool {
	_, found := header.Last(m.Headers, header.ID)
	return found
}

// asUTF8 heeds a byte order mark. BOMOverride waits for three bytes, which would hold up a short first line.
func asUTF8(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	first, err := buffered.Peek(1)
	if err == nil && first[0] < utf8.RuneSelf {
		return buffered
	}
	if errors.Is(err, io.EOF) { // which a terminal says only once
		return bytes.NewReader(nil)
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}

// checkSize is what the producer would do, but only once earlier lines had left.
func (f *inputFormat) checkSize(m kafka.Message) error {
	var r record.Measured
	r.Key, r.Value, r.Headers = m.Key, m.Value, m.Headers
	if size := record.HeaderSize + r.Measure(); size > f.maxMessage {
		return fmt.Errorf("its message takes %d bytes, and the topic's max.message.bytes is %d: raise that with \"onceward topic alter\"", size, f.maxMessage)
	}
	return nil
}

// watchedReader tells a failure from the end, which a bufio.SplitFunc cannot.
type watchedReader struct {
	io.Reader
	failure error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return n, err
}

func (f *inputFormat) parse(line []byte) (m kafka.Message, err error) {
	if !f.raw {
		if !isText(line) {
			return m, errors.New("it is not UTF-8 text, or has a NUL: save the file as UTF-8, or send bytes with --raw, or as \"value_base64\" with --json")
		}
		if bytes.IndexByte(line, '\r') >= 0 {
			return m, errors.New("it has a carriage return inside: end lines with LF or CRLF, or send them as they are with --raw")
		}
	}
	switch {
	case f.json:
		return decodeMessage(line)
	case f.separator != "":
		var found bool
		if m.Key, line, found = bytes.Cut(line, []byte(f.separator)); !found {
			return m, fmt.Errorf("it lacks the --key-separator, %q", f.separator)
		}
	}
	if m.Value = line; f.keyField == "" && f.idField == "" {
		return m, nil
	}
	fields, err := parseLine(line)
	if err == nil && f.keyField != "" {
		m.Key, err = identifier(fields, f.keyField, "--key-field")
	}
	if err == nil && f.idField != "" {
		var id []byte
		id, err = identifier(fields, f.idField, "--id-field")
		m = producer.WithID(m, string(id))
	}
	return m, err
}

func identifier(fields jsonObject, name, flag string) ([]byte, error) {
	field := fields.field(name)
	if field.raw == "" {
		return nil, fmt.Errorf("%s needs the field %q, spelt just so, in the outermost object", flag, name)
	}
	text, err := field.text()
	if err == nil && (len(text) == 0 || field.raw[0] != '"' && !field.isNumber()) {
		return nil, fmt.Errorf("%s needs a string that is not empty, or a number, in the field %q", flag, name)
	}
	return text, cmp.Or(err, field.refuseFloat())
}
