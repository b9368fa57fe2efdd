package server

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
)

// Kafka's error codes that kafka-go lacks, or knows by another name.
const (
	errNotAttempted        = kafka.Error(55)  // OPERATION_NOT_ATTEMPTED
	errMismatchedEndpoint  = kafka.Error(114) // MISMATCHED_ENDPOINT_TYPE
	errUnsupportedEndpoint = kafka.Error(115) // UNSUPPORTED_ENDPOINT_TYPE
	errAbortable           = kafka.Error(120) // TRANSACTION_ABORTABLE
	errBadPattern          = kafka.Error(128) // INVALID_REGULAR_EXPRESSION
)

// code returns the error code for the wire.
func code(err error) int16 {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[kafka.Error](err); ok {
		return int16(code)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return int16(kafka.RequestTimedOut)
	}
	return int16(kafka.Unknown)
}

// message returns the error message for the wire, which is null for no error.
func message(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}
