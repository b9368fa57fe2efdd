package dedup_test

import (
	"crypto/sha256"
	"errors"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedup"
)

// Fingerprints are stored, so a change here would turn every resend into a conflict.
func TestFingerprintKeepsItsFormat(t *testing.T) {
	want := sha256.Sum256([]byte("\x00\x00\x00\x00\x00\x00\x00\x01k\x00\x00\x00\x00\x00\x00\x00\x0210"))
	request := dedup.Request{Scope: "orders", ID: "r1", Key: []byte("k"), Payload: []byte("10")}
	if got := request.Fingerprint(); got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}

// Providers hold these, so a change here would charge a card again.
func TestIdempotencyKeyKeepsItsFormat(t *testing.T) {
	if got, want := dedup.IdempotencyKey("mailer", "orders", "order-7"), "937957203abd8611cbc6fd662cb5fa25"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFingerprintSeesWhereKeyEndsAndPayloadBegins(t *testing.T) {
	const content = "ab\x00\x00"
	seen := make(map[dedup.Fingerprint]bool)
	for cut := range len(content) + 1 {
		seen[dedup.Request{Key: []byte(content[:cut]), Payload: []byte(content[cut:])}.Fingerprint()] = true
	}
	if len(seen) != len(content)+1 {
		t.Errorf("%d cuts gave %d fingerprints", len(content)+1, len(seen))
	}
}

func TestValidateHoldsTheStatedLimits(t *testing.T) {
	longest := strings.Repeat("x", dedup.MaxIDBytes)
	for name, c := range map[string]struct {
		request dedup.Request
		want    error
	}{
		"at the limits": {dedup.Request{Scope: strings.Repeat("x", dedup.MaxScopeBytes), ID: longest}, nil},
		"no id":         {dedup.Request{Scope: "orders"}, dedup.ErrNoID},
		"long id":       {dedup.Request{ID: longest + "x"}, dedup.ErrTooLarge},
		"long scope":    {dedup.Request{Scope: strings.Repeat("x", dedup.MaxScopeBytes+1), ID: "r1"}, dedup.ErrTooLarge},
	} {
		if err := c.request.Validate(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
