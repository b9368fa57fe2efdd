package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/broker"
)

// securityFlags name the files that hold secrets, since any user can read a command line.
type securityFlags struct {
	settings                        broker.Security
	certFile, keyFile, clientCAFile string
	usersFile, secretFile           string
}

func addSecurityFlags(flags *pflag.FlagSet) *securityFlags {
	f := new(securityFlags)
	s := &f.settings
	flags.StringVar(&f.certFile, "tls-cert", "", "demand TLS, with the certificate chain in this PEM `file`; a renewed one is picked up")
	flags.StringVar(&f.keyFile, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.StringVar(&f.clientCAFile, "tls-client-ca", "", "demand client certificates from an authority in this PEM `file`")
	flags.StringVar(&f.usersFile, "users-file", "", "demand a SASL login, from a `file` with a line NAME=PASSWORD for each user")
	flags.StringSliceVar(&s.Mechanisms, "sasl-mechanisms", nil, "the `list` of mechanisms to offer, out of SCRAM-SHA-512, SCRAM-SHA-256 and PLAIN (default all that are safe)")
	flags.DurationVar(&s.ReauthAfter, "reauth-after", 0, "how long a login lasts (default as long as its connection)")
	flags.StringVar(&f.secretFile, "cluster-secret-file", "",
		"the `file` with the secret that all nodes share (default $"+secretVariable+", or a file made in the user's configuration folder)")
	flags.BoolVar(&s.AllowUnauthenticated, "allow-unauthenticated", false, "listen beyond loopback although anyone may then read, write and delete")
	flags.BoolVar(&s.AllowCleartextPasswords, "allow-cleartext-passwords", false, "offer PLAIN beyond loopback without TLS")
	flags.IntVar(&s.MaxConnections, "max-connections", 0, "how many clients a node admits (default 4096)")
	flags.DurationVar(&s.IdleTimeout, "idle-timeout", 0, "how long a connection may stay unused (default 10m)")
	flags.DurationVar(&s.LoginTimeout, "login-timeout", 0, "how long a client may take to log in (default 30s)")
	flags.Int64Var(&s.MaxRequestMemory, "max-request-memory", 0, "the `bytes` that a node holds for requests and answers (default 512 MiB)")
	return f
}

// security reads the files. apart means that other nodes run in other processes.
func (f *securityFlags) security(apart bool) (s broker.Security, err error) {
	s = f.settings
	if f.certFile != "" || f.keyFile != "" || f.clientCAFile != "" {
		if f.certFile == "" || f.keyFile == "" {
			return s, errors.New("TLS needs both --tls-cert and --tls-key")
		}
		if s.TLS, err = broker.LoadTLS(f.certFile, f.keyFile, f.clientCAFile); err != nil {
			return s, fmt.Errorf("load the TLS files: %w", err)
		}
	}
	if f.usersFile != "" {
		if s.Users, err = readUsers(f.usersFile); err != nil {
			return s, fmt.Errorf("--users-file: %w", err)
		}
	} else if len(s.Mechanisms) > 0 || s.ReauthAfter != 0 {
		return s, errors.New("--sasl-mechanisms and --reauth-after need --users-file")
	}
	s.ClusterSecret, err = clusterSecret(f.secretFile, apart)
	return s, err
}

// readUsers quotes no line in its errors, as each may hold a password.
func readUsers(file string) (map[string]string, error) {
	content, err := readText(file)
	if err != nil {
		return nil, err
	}
	users := map[string]string{}
	for i, line := range strings.Split(content, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, password, _ := strings.Cut(line, "=")
		name, password = strings.TrimSpace(name), strings.TrimSpace(password)
		if name == "" || password == "" {
			return nil, fmt.Errorf("line %d of %s is not NAME=PASSWORD", i+1, file)
		}
		if users[name] != "" {
			return nil, fmt.Errorf("line %d of %s repeats a name", i+1, file)
		}
		users[name] = password
	}
	if len(users) == 0 { // which would turn logins off
		return nil, fmt.Errorf("%s names no user", file)
	}
	return users, nil
}
