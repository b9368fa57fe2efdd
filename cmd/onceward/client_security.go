package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/spf13/pflag"
)

// passwordVariable has no flag, since any user can read a command line.
const passwordVariable = "ONCEWARD_SASL_PASSWORD"

// clientSecurity is the part of clientFlags that concerns TLS and SASL.
type clientSecurity struct {
	tls                                   bool
	caFile, certFile, keyFile, serverName string
	mechanism, user, passwordFile         string
}

func (s *clientSecurity) define(set *pflag.FlagSet) {
	set.BoolVar(&s.tls, "tls", false, "connect with TLS, as every other --tls flag implies")
	set.StringVar(&s.caFile, "tls-ca", "", "trust the authorities in this PEM `file`, not the system's")
	set.StringVar(&s.certFile, "tls-cert", "", "show the client certificate in this PEM `file`")
	set.StringVar(&s.keyFile, "tls-key", "", "the PEM `file` with that certificate's key")
	set.StringVar(&s.serverName, "tls-server-name", "", "the `name` to expect in the nodes' certificates, if not their host's")
	set.StringVar(&s.user, "sasl-user", "", "log in under this `name`, with the password in $"+passwordVariable)
	set.StringVar(&s.passwordFile, "sasl-password-file", "", "take the password from this `file`")
	set.StringVar(&s.mechanism, "sasl-mechanism", "", "`name` of the mechanism: SCRAM-SHA-512 (the default), SCRAM-SHA-256 or PLAIN")
}

// tlsConfig returns nil for a connection without TLS.
func (s *clientSecurity) tlsConfig() (*tls.Config, error) {
	if !s.tls && cmp.Or(s.caFile, s.certFile, s.keyFile, s.serverName) == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: s.serverName}
	if s.caFile != "" {
		authorities, err := readText(s.caFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate, which starts with -----BEGIN CERTIFICATE-----", s.caFile)
		}
	}
	if (s.certFile == "") != (s.keyFile == "") {
		return nil, errors.New("a client certificate needs both --tls-cert and --tls-key")
	}
	if s.certFile != "" {
		own, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

// login returns nil for a connection without SASL.
func (s *clientSecurity) login() (sasl.Mechanism, error) {
	password := os.Getenv(passwordVariable)
	if s.user == "" {
		if cmp.Or(s.mechanism, s.passwordFile, password) != "" {
			return nil, errors.New("a SASL mechanism or password is set, and needs --sasl-user")
		}
		return nil, nil
	}
	if s.passwordFile != "" {
		content, err := readText(s.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("--sasl-password-file: %w", err)
		}
		password = strings.TrimRight(content, "\r\n")
	}
	if password == "" {
		return nil, errors.New("--sasl-user needs a password, in $" + passwordVariable + " or in --sasl-password-file")
	}
	algorithm := scram.SHA512
	switch strings.ToUpper(s.mechanism) {
	case "PLAIN":
		return plain.Mechanism{Username: s.user, Password: password}, nil
	case "SCRAM-SHA-256":
		algorithm = scram.SHA256
	case "SCRAM-SHA-512", "":
	default:
		return nil, fmt.Errorf("--sasl-mechanism is %q, and must be SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN", s.mechanism)
	}
	mechanism, err := scram.Mechanism(algorithm, s.user, password)
	if err != nil { // which quotes the password
		return nil, errors.New("the user name or the password holds a character that SCRAM forbids, such as a line break")
	}
	return mechanism, nil
}
