package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sync"
	"time"
)

// Memory is the history of one process. Its zero value is empty, and it is safe
// for concurrent use.
type Memory struct {
	mu     sync.Mutex
	events []Event
}

// Record appends e.
func (m *Memory) Record(e Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.At = time.Now()
	m.events = append(m.events, e)
}

// Events returns what has been recorded so far.
func (m *Memory) Events() iter.Seq[Event] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Values(m.events)
}

const (
	fileHeader    = "onceward history 1"
	maxEventBytes = 64 << 10
)

// File is a history to which any number of processes on one machine append. Each
// event is a single write, so the kernel orders them and a kill loses none that
// Record has returned from. It is safe for concurrent use.
//
// After a header, the file has a line of JSON for each event. The line break comes
// first, so that a write cut short by a kill does not spoil the next.
type File struct{ file *os.File }

// Create starts a history at path, which must not exist.
func Create(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := file.WriteString(fileHeader); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{file}, nil
}

// Open joins the history at path.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	return &File{file}, nil
}

// Record appends e. After an error the caller must not act on e.
func (f *File) Record(e Event) error {
	e.At = time.Now()
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if len(line) >= maxEventBytes {
		return fmt.Errorf("a %s event has %d bytes: the limit is %d", e.Kind, len(line), maxEventBytes-1)
	}
	_, err = f.file.Write(append([]byte{'\n'}, line...))
	return err
}

// Close ends this process's part in the history.
func (f *File) Close() error { return f.file.Close() }

// CheckFile checks the history at path, to which nobody may be writing. It does
// not hold the events in memory.
func CheckFile(path string) (Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return Report{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	var failure error
	report := Check(func(yield func(Event) bool) {
		if failure == nil {
			_, failure = file.Seek(0, io.SeekStart)
		}
		if failure == nil {
			failure = decode(file, yield)
		}
	})
	if failure != nil {
		return Report{}, fmt.Errorf("history %s: %w", path, failure)
	}
	return report, nil
}

func decode(r io.Reader, yield func(Event) bool) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, maxEventBytes), maxEventBytes)
	if !lines.Scan() || lines.Text() != fileHeader {
		return errors.Join(fmt.Errorf("the first line is not %q", fileHeader), lines.Err())
	}
	for number := 2; lines.Scan(); number++ {
		var e Event
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			if cutShort(lines.Bytes()) {
				continue // its writer died before it could act on it
			}
			return fmt.Errorf("line %d: %w", number, err)
		}
		if !yield(e) {
			return nil
		}
	}
	return lines.Err()
}

func cutShort(line []byte) bool {
	err := json.NewDecoder(bytes.NewReader(line)).Decode(new(Event))
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}
