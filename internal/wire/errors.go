package wire

import (
	"crypto/tls"
	"errors"

	"github.com/segmentio/kafka-go"
)

// Retriable reports whether the same request may work later or elsewhere. A
// network failure may; a refusal by the broker, or a certificate that we
// reject, may not.
func Retriable(err error) bool {
	if code, ok := errors.AsType[kafka.Error](err); ok {
		return code.Temporary() || code == kafka.BrokerNotAvailable || code == kafka.ReplicaNotAvailable
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return !badCertificate
}
