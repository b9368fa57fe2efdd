package consumer

import (
	"errors"
	"fmt"
)

var (
	// ErrClosed is returned by a Consumer once Close has been called.
	ErrClosed = errors.New("consumer is closed")
	// ErrRevoked means that the partition was taken from this consumer before the
	// commit was confirmed. Its next owner may get the message again. Go on fetching.
	ErrRevoked = errors.New("partition has moved to another member")
	// ErrTooSlow is the cause with which a handler's context ends at Config.MaxProcessingTime.
	ErrTooSlow = errors.New("the handler took longer than Config.MaxProcessingTime")
	// ErrNoOffset stops a consumer with StartCommitted at a partition that holds
	// messages and has no committed offset.
	ErrNoOffset = errors.New("the group has no offset there, and Config.Start demands one: check Config.GroupID, or commit one")

	errCutOff   = fmt.Errorf("no coordinator has answered for so long that perhaps the %w", ErrRevoked)
	errMixedUse = errors.New("a consumer serves only one of Run, Transform, and Fetch with Commit")
	errRunning  = errors.New("another call of Run or Transform is in progress")
	errForeign  = errors.New("message was not fetched from this consumer")
)

// blame names m in err.
func blame(m *Message, err error) error {
	return fmt.Errorf("topic %q partition %d offset %d: %w", m.Topic, m.Partition, m.Offset, err)
}
