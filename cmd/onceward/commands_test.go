package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/commandcontract"
	"github.com/onceward/onceward/internal/printable"
)

// onceward runs a command in this process. Its error reads as main would print it.
func onceward(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, errOut strings.Builder
	err = execute(t.Context(), strings.NewReader(stdin), &out, &errOut, args...)
	return out.String(), errOut.String(), err
}

func execute(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string) error {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		return errors.New(printable.Lines(explain(err)))
	}
	return nil
}

func TestCommandsOnOurBroker(t *testing.T) {
	var names atomic.Int32
	commandcontract.Run(t, commandcontract.Target{
		Addrs: brokertest.New(t).Addrs(),
		Name:  func(testing.TB) string { return fmt.Sprint("name-", names.Add(1)) },
		Execute: func(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
			return execute(ctx, stdin, stdout, t.Output(), args...)
		},
	})
}
