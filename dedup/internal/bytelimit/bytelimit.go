// Package bytelimit words the error with which dedup and the stores refuse what has too many bytes.
package bytelimit

import (
	"errors"
	"fmt"
)

// ErrTooLarge is dedup.ErrTooLarge.
var ErrTooLarge = errors.New("too large")

// Check returns an error that wraps ErrTooLarge and names what, if size is over limit.
func Check(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s is %w: %d bytes, and the limit is %d", what, ErrTooLarge, size, limit)
	}
	return nil
}
