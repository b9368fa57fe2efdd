package sqlrow_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/sqlrow"
)

func TestLiteralsHoldAnyBytesAndTellNullFromEmpty(t *testing.T) {
	query := sqlrow.AppendBytes(nil, "'\\\x00")
	query = sqlrow.AppendNullable(query, nil)
	query = sqlrow.AppendNullable(query, []byte{})
	query = sqlrow.AppendInt(query, -7)
	if got, want := string(query), "x'275c00',NULL,x'',-7"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHeadersKeepTheirStoredForm(t *testing.T) {
	headers := []kafka.Header{{Key: "a", Value: []byte("bc")}, {Key: "a"}, {Key: "", Value: []byte{}}}
	const stored = "\x02a\x04bc\x02a\x01\x00\x00"
	if got := string(sqlrow.AppendHeaders(nil, headers)); got != stored {
		t.Errorf("encoded as %q, want %q", got, stored)
	}
	got, err := sqlrow.DecodeHeaders([]byte(stored))
	if diff := cmp.Diff(headers, got); err != nil || diff != "" {
		t.Errorf("decoded with error %v and difference %s", err, diff)
	}
	for _, corrupt := range []string{"\x02", "\x02a", "\x02a\x04b", "\x03", "\xff"} {
		if _, err := sqlrow.DecodeHeaders([]byte(corrupt)); !errors.Is(err, sqlrow.ErrCorruptHeaders) {
			t.Errorf("%q: got %v", corrupt, err)
		}
	}
}
