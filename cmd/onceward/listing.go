package main

import "unicode/utf8"

const (
	// listingRows is how many rows of a listing are lined up together.
	listingRows = 1000
	// cellRunes is where a listing cuts a cell short.
	cellRunes = 100
)

// listing prints results as they come, however many there are: as a table, or under --json as one object a line.
type listing[T any] struct {
	out     *output
	heading []string
	cells   func(T) []string

	rows  [][]string
	count int
}

func (l *listing[T]) add(result T) error {
	if l.count++; l.out.json {
		return writeJSON(l.out.cmd.OutOrStdout(), result)
	}
	cells := l.cells(result)
	for i, cell := range cells {
		if utf8.RuneCountInString(cell) > cellRunes {
			cells[i] = string([]rune(cell)[:cellRunes-1]) + "…"
		}
	}
	if l.rows = append(l.rows, cells); len(l.rows) < listingRows {
		return nil
	}
	return l.flush()
}

// flush prints the rows that are left.
func (l *listing[T]) flush() error {
	rows := l.rows
	if l.rows = nil; len(rows) == 0 {
		return nil
	}
	return show(l.out, rows, func(p *page) {
		p.row(l.heading...)
		for _, cells := range rows {
			p.row(cells...)
		}
	})
}
