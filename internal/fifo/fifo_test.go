package fifo

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQueueActsAsASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var want []int
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for _, v := range rapid.SliceOf(rapid.Int()).Draw(t, "items") {
					q.Push(v)
					want = append(want, v)
				}
			},
			"pop": func(t *rapid.T) {
				for range rapid.IntRange(0, len(want)).Draw(t, "count") {
					if got := q.Pop(); got != want[0] {
						t.Fatalf("popped %d, want %d", got, want[0])
					}
					want = want[1:]
				}
			},
			"delete": func(*rapid.T) {
				odd := func(v int) bool { return v%2 != 0 }
				q.DeleteFunc(odd)
				want = slices.DeleteFunc(want, odd)
			},
			"": func(t *rapid.T) {
				var got []int
				for i := range q.Len() {
					got = append(got, *q.At(i))
				}
				if !slices.Equal(got, want) {
					t.Fatalf("holds %v, want %v", got, want)
				}
			},
		})
	})
}
