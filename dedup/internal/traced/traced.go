// Package traced gives the stores' Do its span, in the words of package dedup.
package traced

import (
	"context"
	"errors"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/telemetry"
)

// Do returns what do does, and tells observer of it, unless that is nil.
func Do(ctx context.Context, observer *telemetry.Store, request dedup.Request, do func(context.Context) (dedup.Result, error)) (result dedup.Result, err error) {
	observer.Do(ctx, request.Scope, request.ID, func(ctx context.Context) telemetry.Answer {
		result, err = do(ctx)
		return telemetry.Answer{Duplicate: result.Duplicate, Err: err, ErrorType: errorType(err)}
	})
	return result, err
}

func errorType(err error) string {
	switch {
	case errors.Is(err, dedup.ErrConflict):
		return "conflict"
	case errors.Is(err, dedup.ErrParked):
		return "parked"
	case errors.Is(err, dedup.ErrDiscarded):
		return "discarded"
	case errors.Is(err, dedup.ErrExpired):
		return "expired"
	case errors.Is(err, dedup.ErrOutcomeUnknown):
		return "outcome_unknown"
	case errors.Is(err, dedup.ErrUnavailable):
		return "unavailable"
	}
	return ""
}
