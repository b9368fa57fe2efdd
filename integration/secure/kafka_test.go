package secure_test

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/service"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

// startKafka runs one node with a listener for each port, and an open one for setting it up.
func startKafka(t *testing.T, k keys, reauthAfter time.Duration) map[port]site {
	open, controller := service.FreePort(t), service.FreePort(t)
	admin, err := cluster.New([]string{service.Address(open)}, nil)
	must.Succeed(t, err)
	t.Cleanup(admin.Close)
	sites, listeners := map[port]site{}, []string{"PLAINTEXT://" + service.Address(open), "CONTROLLER://" + service.Address(controller)}
	for _, p := range ports {
		addr := service.Address(service.FreePort(t))
		listeners = append(listeners, fmt.Sprint(p, "://", addr))
		sites[p] = site{k, p, []string{addr}, func(t *testing.T) string {
			name := rand.Text()
			must.Succeed(t, admin.CreateTopic(wait.Context(t), name, 1))
			return name
		}}
	}
	settings := []string{
		"listeners=" + strings.Join(listeners, ","), "controller.quorum.voters=1@" + service.Address(controller),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,MUTUAL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
		"default.replication.factor=1", "min.insync.replicas=1", "offsets.topic.replication.factor=1",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + k.server.BothFile, "ssl.truststore.type=PEM", "ssl.truststore.location=" + k.authority.CertFile,
		"listener.name.mutual.ssl.client.auth=required",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", fmt.Sprint("connections.max.reauth.ms=", reauthAfter.Milliseconds()),
	}
	for _, listener := range []string{"sasl_plaintext", "sasl_ssl"} {
		const module = "listener.name.%s.%s.sasl.jaas.config=org.apache.kafka.common.security.%s;"
		settings = append(settings,
			fmt.Sprintf(module, listener, "plain", fmt.Sprintf("plain.PlainLoginModule required user_%s=%q", user, password)),
			fmt.Sprintf(module, listener, "scram-sha-256", "scram.ScramLoginModule required"),
			fmt.Sprintf(module, listener, "scram-sha-512", "scram.ScramLoginModule required"))
	}
	node := &service.Program{Kind: "kafka", Dir: t.TempDir(), Port: open, Options: append([]string{"1", fmt.Sprintf("%d,%[1]d,%[1]d", controller)}, settings...)}
	must.Succeed(t, node.Start())
	t.Cleanup(func() { must.Succeed(t, errors.Join(node.Crashed(), node.Kill())) })

	wait.For(t, "Kafka", func(ctx context.Context) error {
		must.Succeed(t, node.Crashed())
		return admin.Refresh(ctx)
	})
	addScramUser(t, service.Address(open))
	for _, mechanism := range sites[saslSSL].mechanisms() {
		wait.For(t, "Kafka to know the user", func(ctx context.Context) error {
			conn, err := wire.Dial(ctx, sites[saslSSL].dialer(t, mechanism), sites[saslSSL].addrs[0])
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	return sites
}

func addScramUser(t *testing.T, addr string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	must.Succeed(t, err)
	defer client.Close()
	const iterations = 4096
	for mechanism, newHash := range map[int8]func() hash.Hash{1: sha256.New, 2: sha512.New} {
		salt := []byte(rand.Text())
		salted, err := pbkdf2.Key(newHash, password, salt, iterations, newHash().Size())
		must.Succeed(t, err)
		resp, err := (&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted},
		}}).RequestWith(wait.Context(t), client)
		must.Succeed(t, err)
		must.Succeed(t, kerr.ErrorForCode(resp.Results[0].ErrorCode))
	}
}
