package main

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
)

// explain words an error for someone who gave flags, not a Dialer, and adds what to do about the common ones.
func explain(err error) string {
	text := strings.NewReplacer(
		"set Dialer.TLS", "give --tls, or --tls-ca for an authority of your own",
		"leave Dialer.TLS unset", "leave the --tls flags out",
		"set Dialer.SASLMechanism", "give --sasl-user, and set --sasl-mechanism",
		"leave Dialer.SASLMechanism unset", "leave the --sasl flags out",
		"set Config.SkipGap or commit that for the group", `move the group with "onceward group reset"`,
	).Replace(err.Error())
	if code, ok := errors.AsType[kafka.Error](err); ok {
		text = strings.ReplaceAll(text, code.Error(), strings.ToLower(code.Title()))
	}
	text = strings.Join(slices.Compact(strings.Split(text, "\n")), "\n") // joined errors may share a cause
	if advice := adviceFor(err); advice != "" {
		text += "\n" + advice
	}
	return text
}

func adviceFor(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, admin.ErrUnconfirmed):
		return `Look with "onceward topic describe" or "onceward group describe" before you try again.`
	case untrusted:
		return "Give the authority that signed the nodes' certificates with --tls-ca, or the name in them with --tls-server-name."
	case errors.Is(err, kafka.SASLAuthenticationFailed), errors.Is(err, kafka.UnsupportedSASLMechanism):
		return "Check --sasl-user, --sasl-mechanism and the password in $" + passwordVariable + " or --sasl-password-file."
	case errors.Is(err, cluster.ErrUnreachable):
		return `Check --brokers or $ONCEWARD_BROKERS. "onceward broker --dir DIR" starts a cluster on this machine.`
	case errors.Is(err, kafka.UnknownTopicOrPartition):
		return `"onceward topic list" shows the topics, and "onceward topic create" makes one.`
	case errors.Is(err, kafka.GroupIdNotFound):
		return `"onceward group list" shows the groups.`
	case errors.Is(err, kafka.NonEmptyGroup):
		return "Stop the group's consumers first. One that was killed stays a member until its session times out."
	case errors.Is(err, kafka.TopicAuthorizationFailed), errors.Is(err, kafka.GroupAuthorizationFailed), errors.Is(err, kafka.ClusterAuthorizationFailed):
		return "The cluster's ACLs do not allow this user to do that."
	case errors.Is(err, context.DeadlineExceeded):
		return "Check that the cluster's nodes are up, or allow more time with --timeout."
	}
	return ""
}
