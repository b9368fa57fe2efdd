// Package containers starts servers with testcontainers-go, from their official
// images or from those that ONCEWARD_<KIND>_IMAGE names. Ports are published on loopback only.
package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
)

var officialImages = map[string]string{
	"mysql":   "mysql:8.4",
	"mariadb": "mariadb:10.11",
	"redis":   "redis:7",
	"kafka":   "apache/kafka:4.1.1",
}

// Container is one server. Call its methods from one goroutine at a time.
type Container struct {
	docker *testcontainers.DockerContainer
}

// run starts a container whose port inside is published as outside, or as any port if that is 0.
func run(kind, inside string, outside int, options ...testcontainers.ContainerCustomizer) (Container, error) {
	image := cmp.Or(os.Getenv("ONCEWARD_"+strings.ToUpper(kind)+"_IMAGE"), officialImages[kind])
	binding := network.PortBinding{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: strconv.Itoa(outside)}
	docker, err := testcontainers.Run(context.Background(), image, append(options,
		testcontainers.WithExposedPorts(inside),
		testcontainers.WithConfigModifier(func(c *container.Config) { c.StopSignal = "SIGKILL" }),
		testcontainers.WithHostConfigModifier(func(c *container.HostConfig) {
			c.PortBindings = network.PortMap{network.MustParsePort(inside): {binding}}
		}),
	)...)
	if err != nil {
		return Container{}, errors.Join(fmt.Errorf("start a container of %s: %w", image, err), testcontainers.TerminateContainer(docker))
	}
	return Container{docker}, nil
}

// Kill sends SIGKILL, unless the server is down, and waits for its end.
func (c Container) Kill() error { return c.docker.Stop(context.Background(), nil) }

// Start launches a server that is down, with the data that it left.
func (c Container) Start() error { return c.docker.Start(context.Background()) }

// Crashed returns an error with the server's log if it is not running.
func (c Container) Crashed() error {
	state, err := c.docker.State(context.Background())
	if err != nil || state.Running {
		return err
	}
	logs, err := c.docker.Logs(context.Background())
	if err != nil {
		return err
	}
	text, err := io.ReadAll(logs)
	return errors.Join(fmt.Errorf("the container of %s stopped:\n%s", c.docker.Image, text), err, logs.Close())
}

// Remove kills the server and deletes its data.
func (c Container) Remove() error { return c.docker.Terminate(context.Background()) }
