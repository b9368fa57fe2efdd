package wire_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/wire"
)

func framed(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestReadFrameErrors(t *testing.T) {
	for name, tc := range map[string]struct {
		stream string
		want   error
	}{
		"between frames":    {"", io.EOF},
		"inside the length": {"\x00\x00", io.ErrUnexpectedEOF},
		"after the length":  {"\x00\x00\x00\x02", io.ErrUnexpectedEOF},
		"inside the body":   {"\x00\x00\x00\x02a", io.ErrUnexpectedEOF},
		"over the limit":    {"\x00\x00\x00\x05hello", wire.ErrMalformed},
		"negative length":   {"\xff\xff\xff\xff", wire.ErrMalformed},
		"at the limit":      {"\x00\x00\x00\x04four", nil},
	} {
		if _, err := wire.ReadFrame(bytes.NewBufferString(tc.stream), nil, 4); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestFramesSurviveShortReadsAndBufferReuse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bodies := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "bodies")
		var stream bytes.Buffer
		for _, body := range bodies {
			stream.Write(framed(body))
		}
		var got []byte
		for _, want := range bodies {
			var err error
			if got, err = wire.ReadFrame(iotest.OneByteReader(&stream), got, 1<<20); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("got %x, %v; want %x", got, err, want)
			}
		}
	})
}

func TestLargeFrameArrivesWhole(t *testing.T) {
	want := bytes.Repeat([]byte("0123456"), 1_500_000)
	got, err := wire.ReadFrame(bytes.NewReader(framed(want)), nil, len(want))
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes, %v; want %d", len(got), err, len(want))
	}
}

func TestLengthAloneClaimsLittleMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := wire.ReadFrame(bytes.NewBufferString("\x40\x00\x00\x00x"), nil, 1<<30)
	runtime.ReadMemStats(&after)
	if claimed := after.TotalAlloc - before.TotalAlloc; err == nil || claimed > 32<<20 {
		t.Fatalf("a stated length of 1 GiB claimed %d bytes; error %v", claimed, err)
	}
}

func TestSkipTagsFindsTheBodyAndRefusesEveryPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 200), 0, 4).Draw(t, "fields")
		tags := binary.AppendUvarint(nil, uint64(len(fields)))
		for i, field := range fields {
			tags = binary.AppendUvarint(tags, uint64(100*i))
			tags = append(binary.AppendUvarint(tags, uint64(len(field))), field...)
		}
		if rest, err := wire.SkipTags(append(tags, "body"...)); err != nil || string(rest) != "body" {
			t.Fatalf("got %q, %v", rest, err)
		}
		for n := range tags {
			if _, err := wire.SkipTags(tags[:n]); !errors.Is(err, wire.ErrMalformed) {
				t.Fatalf("%d of %d bytes: got %v", n, len(tags), err)
			}
		}
	})
}

func FuzzReadFrame(f *testing.F) {
	f.Add(framed([]byte("hello")), uint16(5))
	f.Add([]byte("\x16\x03\x01\x02\x00"), uint16(1000))
	f.Fuzz(func(t *testing.T, stream []byte, limit uint16) {
		body, err := wire.ReadFrame(bytes.NewReader(stream), nil, int(limit))
		if err == nil && (len(body) > int(limit) || !bytes.HasPrefix(stream, framed(body))) {
			t.Fatalf("read %x from %x under a limit of %d", body, stream, limit)
		}
	})
}

func FuzzSkipTags(f *testing.F) {
	f.Add([]byte("\x01\x07\x02abrest"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, buf []byte) {
		rest, err := wire.SkipTags(buf)
		if err == nil && (len(rest) >= len(buf) || !bytes.HasSuffix(buf, rest)) {
			t.Fatalf("%x left %x", buf, rest)
		}
	})
}
