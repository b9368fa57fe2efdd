// Package must ends a test at an error that it cannot go on after.
package must

import (
	"errors"
	"testing"
)

// Succeed fails the test now unless every error is nil.
func Succeed(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
