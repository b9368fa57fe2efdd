package server

import (
	"fmt"
	"iter"
	"slices"

	"github.com/segmentio/kafka-go"
)

var errRepeated = fmt.Errorf("the request names this more than once: %w", kafka.InvalidRequest)

// each yields the items of a request, with errRepeated for all that share a key.
func each[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		counts := make(map[K]int, len(items))
		for _, item := range items {
			counts[key(item)]++
		}
		for _, item := range items {
			var err error
			if counts[key(item)] > 1 {
				err = errRepeated
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

// once is each, but yields only the first of those that share a key.
func once[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		seen := map[K]bool{}
		for item, err := range each(items, key) {
			if !seen[key(item)] && !yield(item, err) {
				return
			}
			seen[key(item)] = true
		}
	}
}

// distinct removes the items whose key an earlier one has.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}
