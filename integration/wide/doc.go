// Package wide times the public calls on many shapes of input, to find where
// cost grows faster than the work. It holds only benchmarks, each of which does
// its work once and checks the result:
//
//	go test ./wide -run '^$' -bench NAME -benchtime 1x
//
// Most run an input and then ten times that input. For the second, "x-time" is
// its time over the first's, which should be 10 at most, and "heap-MiB" should
// stay level. The figures of brokers in other processes come from /proc.
package wide
