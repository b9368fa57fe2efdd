package dedup

import (
	"errors"

	"github.com/onceward/onceward/dedup/internal/limits"
)

var (
	// ErrConflict means that the id was used before with other content. The
	// first use stands. Sending the request again cannot help.
	ErrConflict = errors.New("id was already used with other content")
	// ErrParked means that a consumer has parked a message with this id. It
	// has not taken effect yet, and will only from where it is parked.
	ErrParked = errors.New("a message with this id is parked")
	// ErrDiscarded means that a person has dropped the message with this id.
	// Sending it again cannot help.
	ErrDiscarded = errors.New("a message with this id was discarded")
	// ErrExpired means that a message is so old that retention may have deleted its
	// id, so the store cannot tell whether it has taken effect. It was not applied now.
	ErrExpired = errors.New("the message is older than Config.Retention lets the store remember, and may have been applied")
	// ErrNoID means that a Request's ID is empty. It does not match
	// consumer.ErrNoID, which is for a message that comes to a handler.
	ErrNoID = errors.New("request has no id: set Request.ID to a value that every resend repeats")
	// ErrTooLarge means that something is over a stated limit, which the error names.
	ErrTooLarge = limits.ErrTooLarge
	// ErrUnavailable means that the store could not do its part. Send the
	// request again, with the same id.
	ErrUnavailable = errors.New("store is unavailable")
	// ErrOutcomeUnknown comes with ErrUnavailable when the request may have
	// taken effect. Sending it again, with the same id, tells. It does not
	// match producer.ErrOutcomeUnknown, which is about a send to a broker.
	ErrOutcomeUnknown = errors.New("the commit may or may not have happened")
)
