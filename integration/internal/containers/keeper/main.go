// Keeper starts the database that its argument names in a container, prints
// "dsn " and how to reach it, and removes it when its input ends.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/onceward/onceward/integration/internal/containers"
)

func main() {
	// Ctrl-C ends the test, and so the input; the container must still be removed.
	signal.Ignore(os.Interrupt, syscall.SIGPIPE)
	if err := keep(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func keep(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: keeper mysql|mariadb|redis")
	}
	container, dsn, err := containers.Database(args[0])
	if err != nil {
		return err
	}
	fmt.Println("dsn", dsn)
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, container.Remove())
}
