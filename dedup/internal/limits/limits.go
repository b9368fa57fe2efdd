// Package limits holds what dedup and the stores share of their limits, and users do not need.
package limits

import (
	"errors"
	"fmt"
)

// UndatedConflicts is how many conflicts an id may have before those of requests with no
// Time are no longer kept. Such a request has no log behind it, and its sender is told,
// so keeping all would only let a client fill the store by repeating one key.
const UndatedConflicts = 16

// ErrTooLarge is dedup.ErrTooLarge.
var ErrTooLarge = errors.New("too large")

// CheckBytes returns an error that wraps ErrTooLarge and names what, if size is over limit.
func CheckBytes(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s is %w: %d bytes, and the limit is %d", what, ErrTooLarge, size, limit)
	}
	return nil
}
