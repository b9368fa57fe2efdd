package outbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// listItems is the most in one IN list. MariaDB makes a table of a longer one, and may then scan.
	listItems = 900
	// A range of rows costs the server a third less than a list of them. But each
	// row is compared with each range, so only a few long ones pay.
	maxRanges     = 16
	shortestRange = 32
)

// among is the condition that column has one of values.
func among[T any](column string, values []T, appendLiteral func([]byte, T) []byte) string {
	if len(values) == 0 {
		return "0"
	}
	text := append(make([]byte, 0, 16*len(values)), '(')
	for list := range slices.Chunk(values, listItems) {
		if len(text) > 1 {
			text = append(text, " OR "...)
		}
		text = append(append(text, column...), " IN ("...)
		for _, value := range list {
			text = append(appendLiteral(text, value), ',')
		}
		text[len(text)-1] = ')'
	}
	return string(append(text, ')'))
}

func appendNumber(text []byte, n int64) []byte { return strconv.AppendInt(text, n, 10) }

func literal(topic string) string { return string(sqlrow.AppendBytes(nil, topic)) }

// inBuckets is the condition that a row's key is in b.
func inBuckets(b buckets) string {
	if b == allBuckets {
		return "1"
	}
	return among(fmt.Sprint("key_hash % ", bucketCount), b.numbers(), appendNumber)
}

// ofAny is the condition that a row is of one of the topics or has one of the keys.
func ofAny(topics []string, keys []int64) string {
	return "(" + among("topic", topics, sqlrow.AppendBytes[string]) + " OR " + among("key_hash", keys, appendNumber) + ")"
}

// stamp names a row. Its seq alone would not, because a database that fails
// over to a lagging replica, or is restored, gives the same seq to new rows.
type stamp struct{ seq, enqueuedAt int64 }

func stampsOf(rows []row) []stamp {
	stamps := make([]stamp, len(rows))
	for i := range rows {
		stamps[i] = rows[i].stamp
	}
	return stamps
}

// exactly is the condition for the stamped rows and no other. It uses up to the given
// number of ranges, none of which spans a gap: that may be a row that is yet to commit.
func exactly(stamps []stamp, ranges int) string {
	seqs, times := make([]int64, len(stamps)), make([]int64, len(stamps))
	for i, s := range stamps {
		seqs[i], times[i] = s.seq, s.enqueuedAt
	}
	seqs, times = sortedSet(seqs), sortedSet(times)

	var runs [][]int64
	for first, i := 0, 1; i <= len(seqs); i++ {
		if i == len(seqs) || seqs[i] != seqs[i-1]+1 {
			runs, first = append(runs, seqs[first:i]), i
		}
	}
	slices.SortStableFunc(runs, func(a, b []int64) int { return cmp.Compare(len(b), len(a)) })
	var (
		terms  []string
		single []int64
	)
	for _, run := range runs {
		if last := len(run) - 1; len(terms) < ranges && len(run) >= shortestRange {
			// A server may lock the row after a range, and would wait if that were not committed.
			terms, run = append(terms, fmt.Sprintf("seq BETWEEN %d AND %d", run[0], run[last-1])), run[last:]
		}
		single = append(single, run...)
	}
	terms = append(terms, among("seq", sortedSet(single), appendNumber))
	return "(" + strings.Join(terms, " OR ") + ") AND " + among("enqueued_at", times, appendNumber)
}

// sortedSet reuses the memory of numbers.
func sortedSet(numbers []int64) []int64 {
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
