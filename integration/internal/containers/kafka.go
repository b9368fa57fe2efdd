package containers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
)

// Kafka is a cluster in KRaft mode, on a network of its own.
type Kafka struct {
	// Nodes are numbered from 1.
	Nodes   []Container
	network *testcontainers.DockerNetwork
}

// StartKafka starts a node for each port, with settings in the form of a
// properties file, and does not wait for them. Clients reach them at those ports.
func StartKafka(ports []int, settings string) (*Kafka, error) {
	bridge, err := network.New(context.Background())
	if err != nil {
		return nil, fmt.Errorf("create a network for Kafka: %w", err)
	}
	k := &Kafka{network: bridge}
	var voters []string
	for i := range ports {
		voters = append(voters, fmt.Sprintf("%d@kafka-%[1]d:9094", i+1))
	}
	cluster := rand.Text()[:22]
	for i, port := range ports {
		id := strconv.Itoa(i + 1)
		env := environment(append(strings.Split(settings, "\n"),
			"node.id="+id,
			"log.dirs=/tmp/kafka-logs",
			"controller.quorum.voters="+strings.Join(voters, ","),
			"listeners=CLIENT://:9092,PEER://:9093,CONTROLLER://:9094",
			fmt.Sprintf("advertised.listeners=CLIENT://127.0.0.1:%d,PEER://kafka-%s:9093", port, id),
			"listener.security.protocol.map=CLIENT:PLAINTEXT,PEER:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"inter.broker.listener.name=PEER",
		))
		env["CLUSTER_ID"], env["KAFKA_HEAP_OPTS"] = cluster, "-Xmx384m"
		// A node has no name while it is down, and may come back at another address.
		env["KAFKA_OPTS"] = "-Dsun.net.inetaddr.ttl=0 -Dsun.net.inetaddr.negative.ttl=0"
		node, err := run("kafka", "9092/tcp", port, testcontainers.WithEnv(env), network.WithNetwork([]string{"kafka-" + id}, bridge))
		if err != nil {
			return nil, errors.Join(err, k.Remove())
		}
		k.Nodes = append(k.Nodes, node)
	}
	return k, nil
}

// environment spells settings as the image wants them: node.id is KAFKA_NODE_ID.
func environment(settings []string) map[string]string {
	env := map[string]string{}
	for _, line := range settings {
		if name, value, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(line, "#") {
			env["KAFKA_"+strings.ToUpper(strings.ReplaceAll(name, ".", "_"))] = value
		}
	}
	return env
}

// Remove kills the nodes, and deletes their data and their network.
func (k *Kafka) Remove() (err error) {
	for _, node := range k.Nodes {
		err = errors.Join(err, node.Remove())
	}
	return errors.Join(err, k.network.Remove(context.Background()))
}
