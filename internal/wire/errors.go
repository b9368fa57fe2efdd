package wire

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/segmentio/kafka-go"
)

// Error turns a response's error code into a kafka.Error, or nil for 0.
func Error(code int16) error {
	if code == 0 {
		return nil
	}
	return kafka.Error(code)
}

// Refusal is Error with the broker's own words, if it gave any.
func Refusal(code int16, message *string) error {
	if code == 0 || message == nil || *message == "" {
		return Error(code)
	}
	return fmt.Errorf("the broker says %.500q: %w", *message, Error(code))
}

// Retriable reports whether the same request may work later or elsewhere. A
// network failure may; a refusal by the broker, or a failure to agree on
// TLS and certificates, may not.
func Retriable(err error) bool {
	if code, ok := errors.AsType[kafka.Error](err); ok {
		return code.Temporary() || code == kafka.BrokerNotAvailable || code == kafka.ReplicaNotAvailable ||
			code == kafka.ConcurrentTransactions
	}
	return !tlsRefusal(err)
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }
