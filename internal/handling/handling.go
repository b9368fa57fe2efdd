// Package handling holds the rules by which a message is given to a user's code,
// so that the consumer and its stand-ins in deduptest cannot come to differ.
package handling

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
)

// PermanentError is an error that no retry can cure.
type PermanentError struct{ Err error }

func (e PermanentError) Error() string { return e.Err.Error() }
func (e PermanentError) Unwrap() error { return e.Err }

// RetryAfterError asks for the message again, without counting an attempt.
type RetryAfterError struct {
	Err   error
	Delay time.Duration
}

func (e RetryAfterError) Error() string { return e.Err.Error() }
func (e RetryAfterError) Unwrap() error { return e.Err }

// Judge says what a failure of the given attempt means for its message. If it is
// given up, cause is why, and is permanent. Otherwise next is its next attempt.
// A maxAttempts of 0 is no limit.
func Judge(err error, attempt, maxAttempts int) (next int, cause error) {
	switch {
	case errors.As(err, new(PermanentError)):
		return attempt, err
	case errors.As(err, new(RetryAfterError)):
		return attempt, nil
	case maxAttempts > 0 && attempt >= maxAttempts:
		return attempt, PermanentError{fmt.Errorf("given up at attempt %d: %w", attempt, err)}
	}
	return attempt + 1, nil
}

// ID returns the id of a message: the one that it had at first if it is one of
// our copies, else what find makes of wrapped, or with no find its id header.
func ID[Message any](m *kafka.Message, wrapped Message, find func(Message) (string, error)) (id string, err error) {
	if _, first, _ := header.First(m); len(first) > 0 {
		return string(first), nil
	}
	if find == nil {
		value, _ := header.Last(m.Headers, header.ID)
		return string(value), nil
	}
	err = Guard(func() (err error) {
		id, err = find(wrapped)
		return err
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

// Guard calls the user's code, and turns its panic into an error.
func Guard(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
