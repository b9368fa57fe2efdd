package consumer

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/segmentio/kafka-go"
)

var (
	// ErrClosed is returned by a Consumer once Close has been called.
	ErrClosed = errors.New("consumer is closed")
	// ErrRevoked means that the partition was taken from this consumer before the
	// commit was confirmed. Its next owner may get the message again. Go on fetching.
	ErrRevoked = errors.New("partition has moved to another member")

	errMixedUse = errors.New("a consumer serves either Run, or Fetch and Commit")
	errRunning  = errors.New("another call of Run is in progress")
	errForeign  = errors.New("message was not fetched from this consumer")
)

// GapError means that the log does not hold the offset at which the group has to
// go on: records were deleted unread, or the log was cut short or created anew.
// The consumer stops rather than skip; a person has to move the group's offset.
// It wraps kafka.OffsetOutOfRange.
type GapError struct {
	Topic     string
	Partition int
	// Offset is the one to be read next.
	Offset int64
	// LogStart is the log's first offset, and LogEnd the one after its last.
	LogStart, LogEnd int64
}

func (e *GapError) Error() string {
	what := fmt.Sprintf("the group is at offset %d but the log ends at %d", e.Offset, e.LogEnd)
	if e.Offset < e.LogStart {
		what = fmt.Sprintf("offsets %d to %d were deleted before the group read them", e.Offset, e.LogStart-1)
	}
	return fmt.Sprintf("topic %q partition %d: %s; to go on, commit an offset from %d to %d for the group",
		e.Topic, e.Partition, what, e.LogStart, e.LogEnd)
}

// Unwrap returns kafka.OffsetOutOfRange.
func (e *GapError) Unwrap() error { return kafka.OffsetOutOfRange }

// blame names m in err.
func blame(m *Message, err error) error {
	return fmt.Errorf("topic %q partition %d offset %d: %w", m.Topic, m.Partition, m.Offset, err)
}

// guard calls the user's code, and turns its panic into an error.
func guard(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
