package wire

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
)

// tlsAlert starts what a TLS server says to a client that speaks something else.
const tlsAlert = "\x15\x03"

var (
	errOnlyBrokerTLS = errors.New("the broker uses TLS, so set Dialer.TLS")
	errOnlyClientTLS = errors.New("the broker does not use TLS on this port, so leave Dialer.TLS unset")
)

// finalAlerts are those of RFC 8446 by which a server rejects a client's
// certificate (42 to 46, 48, 51, 116), its right to connect (49), or its choice
// of versions and ciphers (40, 70, 71).
var finalAlerts = []tls.AlertError{40, 42, 43, 44, 45, 46, 48, 49, 51, 70, 71, 116}

func handshakeError(err error) error {
	if _, foreign := errors.AsType[tls.RecordHeaderError](err); foreign {
		return fmt.Errorf("%w: %w", errOnlyClientTLS, err)
	}
	if hungUp(err) { // as Kafka does without TLS, but also a broker that is stopping
		return fmt.Errorf("the broker hung up on the TLS handshake (does it use TLS on this port?): %w", err)
	}
	return err
}

func tlsRefusal(err error) bool {
	if remote, ok := errors.AsType[*net.OpError](err); ok && remote.Op == "remote error" {
		// The type of a received alert is not exported.
		return slices.ContainsFunc(finalAlerts, func(alert tls.AlertError) bool { return alert.Error() == remote.Err.Error() })
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return badCertificate || errors.Is(err, errOnlyBrokerTLS) || errors.Is(err, errOnlyClientTLS)
}
