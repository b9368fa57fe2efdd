package containers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

const patience = 2 * time.Minute

// Database starts "mysql", "mariadb" or "redis" with the settings that
// services.sh gives it, and returns once it is ready.
func Database(kind string) (c Container, dsn string, err error) {
	// The SQL images first run a server without a port, to set up its accounts.
	password, port, ready, form := rand.Text(), "3306/tcp", `port: 3306\s`, "root:%s@tcp(127.0.0.1:%s)/"
	var env map[string]string
	var command []string
	switch kind {
	case "mysql":
		env, command = map[string]string{"MYSQL_ROOT_PASSWORD": password}, []string{"--max-connections=500"}
	case "mariadb":
		env, command = map[string]string{"MARIADB_ROOT_PASSWORD": password}, []string{"--max-connections=500", "--character-set-server=utf8mb4"}
	case "redis":
		port, ready, form = "6379/tcp", "Ready to accept connections", "redis://:%s@127.0.0.1:%s/0"
		command = []string{"redis-server", "--requirepass", password, "--appendonly", "yes", "--appendfsync", "always", "--save", ""}
	default:
		return c, "", fmt.Errorf("no database is called %q", kind)
	}
	c, err = run(kind, port, 0, testcontainers.WithEnv(env), testcontainers.WithCmd(command...),
		testcontainers.WithWaitStrategyAndDeadline(patience, wait.ForLog(ready).AsRegexp().WithStartupTimeout(patience)))
	if err != nil {
		return c, "", err
	}
	published, err := c.docker.MappedPort(context.Background(), port)
	if err != nil {
		return c, "", errors.Join(err, c.Remove())
	}
	return c, fmt.Sprintf(form, password, published.Port()), nil
}
