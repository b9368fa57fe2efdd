package gate

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
)

// seal starts TLS between two ends that share seed. Each derives the same key
// pair from it, and accepts no other, so no authority or clock plays a part.
func seal(socket net.Conn, seed []byte, dialled bool) (net.Conn, error) {
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, key)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // in favour of VerifyConnection
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("someone between the nodes took over the connection")
			}
			return nil
		},
	}
	side := tls.Server
	if dialled {
		side = tls.Client
	}
	conn := side(socket, config)
	return conn, conn.HandshakeContext(context.Background())
}
