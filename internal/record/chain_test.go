package record

import (
	"bytes"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/compress"
	"pgregory.net/rapid"
)

func TestChainWritesWhatBuilderDoes(t *testing.T) {
	// Two take turns, so that memory which one gave up too early shows in the other.
	var chains [2]Chain
	sizes := rapid.SampledFrom([]int{0, 100, 3000, headBytes - HeaderSize - 9, headBytes, pieceBytes / 3, pieceBytes + 1})
	rapid.Check(t, func(t *rapid.T) {
		var builders [2]Builder
		for i := range chains {
			chains[i].Clear()
		}
		for step := range rapid.IntRange(1, 24).Draw(t, "steps") {
			i := rapid.IntRange(0, 1).Draw(t, "which")
			if every := rapid.IntRange(1, 20).Draw(t, "filter"); every <= 2 {
				keep := func(i int, _ []byte) bool { return i%every != 0 }
				chains[i].Filter(keep)
				builders[i].Filter(keep)
				continue
			}
			r := Measured{Record: Record{Timestamp: rapid.Int64Range(0, 1<<42).Draw(t, "time"), Value: bytes.Repeat([]byte{byte(step)}, sizes.Draw(t, "size"))}}
			if got, want := HeaderSize+r.Measure(), new(Builder).SizeWith(&r.Record); got != want {
				t.Fatalf("a record alone measures %d, want %d", got, want)
			}
			chains[i].Add(&r)
			builders[i].Add(&r.Record)
		}
		codec := rapid.SampledFrom([]compress.Compression{compress.None, compress.Snappy}).Draw(t, "codec")
		transactional := rapid.Bool().Draw(t, "transactional")
		for turn := range 4 {
			chain, builder, stamp := &chains[turn%2], &builders[turn%2], Stamp{7, int16(turn), 5}
			if chain.Size() != builder.Size() || chain.Count() != builder.Count() {
				t.Fatalf("%d records in %d bytes, want %d in %d", chain.Count(), chain.Size(), builder.Count(), builder.Size())
			}
			if chain.Count() == 0 {
				continue
			}
			want := builder.Finish(stamp)
			if packed, _ := want.Repack(want[HeaderSize:], codec); len(packed) < len(want) {
				want = packed
			}
			if transactional {
				want.SealTransactional(stamp)
			}
			if got := slices.Concat(chain.Seal([][]byte{[]byte("before")}, stamp, transactional, codec)[1:]...); !bytes.Equal(got, want) {
				t.Fatalf("the batch differs; its header is %x, want %x", got[:HeaderSize], want[:HeaderSize])
			}
		}
	})
}

func TestChainHoldsLittleMoreThanFilterLeaves(t *testing.T) {
	for _, size := range []int{100, 5 * pieceBytes} {
		var c Chain
		for _, n := range []int{size, 10, size, 4 * pieceBytes} {
			r := Measured{Record: Record{Value: make([]byte, n)}}
			r.Measure()
			c.Add(&r)
		}
		c.Filter(func(i int, _ []byte) bool { return i == 1 })
		if held := cap(c.last.buf); c.Count() != 1 || len(c.earlier) > 0 || held > headBytes {
			t.Errorf("%d records of %d bytes hold %d, and %d more pieces", c.Count(), c.Size(), held, len(c.earlier))
		}
	}
}
