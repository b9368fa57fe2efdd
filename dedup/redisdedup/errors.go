package redisdedup

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

var (
	// ErrLockLost means that the lock ran out, or was taken, before the marker was
	// written. It is the cause of the handler's context. No queued command has
	// run. Send the request again, with the same id.
	ErrLockLost = errors.New("the lock was lost")
	// ErrPartlyApplied means that a queued command failed, after those before it
	// had taken effect. Redis does not roll back, so the message never runs
	// again. Finish its work by hand, and then call Discard.
	ErrPartlyApplied = errors.New("the message is partly applied, and waits for a person to finish and discard it")
	// ErrCommandRefused means that a queued command could not be run with the
	// marker. No command has run, and no marker is written. Mend the handler.
	ErrCommandRefused = errors.New("a queued command was refused")
	// ErrUnsafeServer means that the server's settings let it lose markers. The
	// error names those to change.
	ErrUnsafeServer = errors.New("the server may lose markers")
	// ErrStoreLost means that Redis no longer holds the store that New opened, as
	// after a flush or a restart without data. Restore the data, or call New
	// again to go on with no ids. Under Config.ExistingKeys New returns it too, until
	// the data is back; check Name and HashTag, as a mistyped one looks the same.
	ErrStoreLost = errors.New("the store's keys are gone from Redis")

	errLocked = errors.New("another worker holds the message's lock")
)

// outage is an error that says nothing about the message, and counts as no attempt.
func outage(err error) error {
	return consumer.RetryAfter(0, fmt.Errorf("%w: %w", dedup.ErrUnavailable, err))
}

// inDoubt is an outage after the handler has run.
func inDoubt(err error) error {
	return outage(fmt.Errorf("%w: %w", dedup.ErrOutcomeUnknown, err))
}

func about(scope, id string, err error) error {
	return fmt.Errorf("redisdedup: scope %q, id %q: %w", scope, id, err)
}
