package server

import "strings"

// filter lets its members pass, or anything if it has none.
type filter[T comparable] map[T]bool

func filterOf[T comparable](members []T) filter[T] {
	f := filter[T]{}
	for _, m := range members {
		f[m] = true
	}
	return f
}

func (f filter[T]) passes(value T) bool { return len(f) == 0 || f[value] }

func anyCase(names []string) filter[string] {
	for i, name := range names {
		names[i] = strings.ToLower(strings.TrimSpace(name))
	}
	return filterOf(names)
}
