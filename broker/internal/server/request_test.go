package server

import (
	"errors"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

func FuzzParseRequest(f *testing.F) {
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("fuzz"))
	for _, api := range served {
		for _, version := range []int16{api.lowest, api.highest, api.highest + 1} {
			req := kmsg.RequestForKey(api.key)
			req.SetVersion(version)
			f.Add(format.AppendRequest(nil, req, 1)[4:])
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, req, err := parseRequest(frame)
		if err != nil && !errors.Is(err, wire.ErrMalformed) {
			t.Fatal(err)
		}
		if err == nil && req.Key() != kmsg.ApiVersions.Int16() && req.Key() < wire.FirstPrivateKey && !serves(req.Key(), req.GetVersion()) {
			t.Fatalf("accepted version %d of request %d", req.GetVersion(), req.Key())
		}
	})
}

func FuzzCheckBatch(f *testing.F) {
	var b record.Builder
	b.Add(&record.Record{Key: []byte("k"), Value: []byte("v"), Headers: []kafka.Header{{Key: "h"}}})
	f.Add([]byte(b.Finish(record.Stamp{})))
	f.Fuzz(func(t *testing.T, records []byte) {
		if first, _, err := record.Split(records); err == nil {
			first.Seal(first.Stamp()) // or the CRC would stop nearly everything
		}
		batch, err := checkBatch(records)
		if err != nil {
			if code(err) == code(kafka.Unknown) {
				t.Fatalf("no error code for %v", err)
			}
			return
		}
		var reader record.Reader
		var r record.Record
		count := int64(0)
		for reader.Reset(batch); reader.Next(&r); {
			count++
		}
		if reader.Err() != nil || count != batch.Span() {
			t.Fatalf("accepted a batch of which %d of %d records can be read: %v", count, batch.Span(), reader.Err())
		}
	})
}
