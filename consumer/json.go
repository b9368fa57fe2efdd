package consumer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// JSON returns a handler that calls f with each message's value, as DecodeJSON reads it.
func JSON[T any](f func(ctx context.Context, m *Message, value T) error) HandlerFunc {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, m *Message) error {
		value, err := DecodeJSON[T](m)
		if err != nil {
			return err
		}
		return f(ctx, m, value)
	}
}

// DecodeJSON reads m's value as encoding/json does, for use in any handler. Its
// error is Permanent. A missing value and JSON's null are errors, so that neither
// passes for a T of zeros.
func DecodeJSON[T any](m *Message) (T, error) {
	var value, zero T
	if text := bytes.TrimSpace(m.Value); len(text) == 0 || string(text) == "null" {
		return zero, Permanent(fmt.Errorf("decode JSON into %T: the value is empty or null", zero))
	}
	if err := json.Unmarshal(m.Value, &value); err != nil {
		return zero, Permanent(fmt.Errorf("decode JSON into %T: %w", zero, err))
	}
	return value, nil
}
