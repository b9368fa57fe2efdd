// Package setting carries what a store's start-up checks find wrong with a server,
// so that `onceward doctor` can report each thing by itself.
package setting

import "strings"

// FixKey is the attribute in which a warning about a setting says what to change.
const FixKey = "fix"

// Problem is one setting under which a store does not open, or opens with a warning.
type Problem struct { //nolint:errname // it is read as a finding as often as it is returned
	// Found says how things are, and Fix what to change.
	Found, Fix string
}

func (p Problem) Error() string { return p.Found + ": " + p.Fix }

// Problems is several of them as one error, on one line.
type Problems []Problem //nolint:errname // it is a list first

func (ps Problems) Error() string {
	texts := make([]string, len(ps))
	for i, p := range ps {
		texts[i] = p.Error()
	}
	return strings.Join(texts, "; ")
}

// ProblemsIn returns every Problem that err wraps.
func ProblemsIn(err error) (found Problems) {
	switch err := err.(type) { //nolint:errorlint // errors.As would stop at the first
	case Problem:
		return Problems{err}
	case Problems:
		return err
	case interface{ Unwrap() error }:
		return ProblemsIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			found = append(found, ProblemsIn(each)...)
		}
	}
	return found
}

// ServerError says which of several servers an error is about.
type ServerError struct {
	Addr string
	Err  error
}

func (e ServerError) Error() string { return "server " + e.Addr + ": " + e.Err.Error() }
func (e ServerError) Unwrap() error { return e.Err }
