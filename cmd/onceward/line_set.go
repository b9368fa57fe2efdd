package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

const (
	// lastLine ends a range that runs to the end of the input.
	lastLine = math.MaxInt
	// longestLineList is the most characters of a lineSet that a message spells out.
	longestLineList = 200
)

type lineRange struct{ first, last int }

// lineSet is line numbers, in ranges that rise and do not touch. It is a flag, and is written as 3,7-9,12-.
type lineSet []lineRange

// linesIn sorts and joins ranges.
func linesIn(ranges ...lineRange) (set lineSet) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b lineRange) int { return a.first - b.first }) {
		if end := len(set) - 1; end >= 0 && r.first-1 <= set[end].last {
			set[end].last = max(set[end].last, r.last)
		} else {
			set = append(set, r)
		}
	}
	return set
}

// from leaves out the lines before first.
func (s lineSet) from(first int) lineSet {
	for len(s) > 0 && s[0].last < first {
		s = s[1:]
	}
	if s = slices.Clone(s); len(s) > 0 {
		s[0].first = max(s[0].first, first)
	}
	return s
}

func (s lineSet) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		if parts[i] = strconv.Itoa(r.first); r.last == lastLine {
			parts[i] += "-"
		} else if r.last > r.first {
			parts[i] += "-" + strconv.Itoa(r.last)
		}
	}
	return strings.Join(parts, ",")
}

// argument is what Set takes for s. A long list is put in a file, as it would not fit on a command line.
func (s lineSet) argument() string {
	list := s.String()
	if len(list) <= longestLineList {
		return list
	}
	file, err := os.CreateTemp("", "onceward-lines-")
	if err == nil {
		_, err = fmt.Fprintln(file, list)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return list
	}
	return "@" + file.Name()
}

func (*lineSet) Type() string { return "lines" }

func (s *lineSet) Set(list string) (err error) {
	if file, ok := strings.CutPrefix(list, "@"); ok {
		if list, err = readText(file); err != nil {
			return err
		}
	}
	var ranges []lineRange
	for part := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			last = first
		} else if last == "" {
			last = strconv.Itoa(lastLine)
		}
		from, badFirst := strconv.Atoi(first)
		to, badLast := strconv.Atoi(last)
		if badFirst != nil || badLast != nil || from < 1 || to < from {
			return errors.New("it must be line numbers and ranges from 1 on, such as 3,7-9,12-, or @FILE for a file with such a list")
		}
		ranges = append(ranges, lineRange{from, to})
	}
	*s = linesIn(ranges...)
	return nil
}
