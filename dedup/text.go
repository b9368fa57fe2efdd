package dedup

import (
	"fmt"
	"slices"
)

// textForms gives each value of an enumeration its word. Users may keep these words, so they never change.
type textForms[E ~int] struct {
	typeName string
	words    []string
}

var (
	statusForms = textForms[Status]{"Status", []string{
		Applied: "applied", Duplicate: "duplicate", Conflicting: "conflicting", Parked: "parked",
		Discarded: "discarded", Pending: "pending", Expired: "expired", Missing: "missing",
	}}
	claimStateForms = textForms[ClaimState]{"ClaimState", []string{
		Unclaimed: "unclaimed", ClaimApplied: "applied", ClaimParked: "parked", ClaimDiscarded: "discarded", ClaimExpired: "expired",
	}}
)

// String returns the name of s's constant in lower case, such as "missing".
func (s Status) String() string { return statusForms.show(s) }

// MarshalText gives the word of String, as in JSON. The zero Status is empty.
func (s Status) MarshalText() ([]byte, error) { return statusForms.marshal(s) }

// UnmarshalText reads what MarshalText wrote.
func (s *Status) UnmarshalText(text []byte) error { return statusForms.unmarshal(text, s) }

// String returns "unclaimed", "applied", "parked", "discarded" or "expired".
func (s ClaimState) String() string { return claimStateForms.show(s) }

// MarshalText gives the word of String, as in JSON.
func (s ClaimState) MarshalText() ([]byte, error) { return claimStateForms.marshal(s) }

// UnmarshalText reads what MarshalText wrote.
func (s *ClaimState) UnmarshalText(text []byte) error { return claimStateForms.unmarshal(text, s) }

func (f textForms[E]) show(value E) string {
	if word, _ := f.marshal(value); len(word) > 0 {
		return string(word)
	}
	return fmt.Sprintf("%s(%d)", f.typeName, int(value))
}

func (f textForms[E]) marshal(value E) ([]byte, error) {
	if value < 0 || int(value) >= len(f.words) {
		return nil, fmt.Errorf("dedup: %d is no %s", int(value), f.typeName)
	}
	return []byte(f.words[value]), nil
}

func (f textForms[E]) unmarshal(text []byte, into *E) error {
	i := slices.Index(f.words, string(text))
	if i < 0 {
		return fmt.Errorf("dedup: %.64q is no %s; want one of %q", text, f.typeName, f.words)
	}
	*into = E(i)
	return nil
}
