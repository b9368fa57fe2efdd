package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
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
		return errors.New(printableLines(explain(err)))
	}
	return nil
}
