package deduptest

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// A report shows up to mostDifferences lines, each of up to longestLine characters.
	mostDifferences = 12
	longestLine     = 400
)

var (
	firstTable = regexp.MustCompile(`(?i)\bFROM\s+([^\s,;()]+)`)
	plainValue = regexp.MustCompile(`^[\w.:@/+-]+$`)
)

// Rows runs queries, and gives a line for each row, for Service.State:
//
//	accounts: id=c-17 cents=1500
//
// A line starts with the first table that its query names.
func Rows(ctx context.Context, db *sql.DB, queries ...string) ([]string, error) {
	var lines []string
	for _, query := range queries {
		label := query
		if match := firstTable.FindStringSubmatch(query); match != nil {
			label = match[1]
		}
		err := sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
			line, err := describe(rows)
			lines = append(lines, label+":"+line)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("deduptest: %s: %w", query, err)
		}
	}
	return lines, nil
}

func describe(row *sql.Rows) (string, error) {
	columns, err := row.Columns()
	if err != nil {
		return "", err
	}
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	if err := row.Scan(targets...); err != nil {
		return "", err
	}
	var line strings.Builder
	for i, value := range values {
		text := value.String
		if !value.Valid {
			text = "NULL"
		} else if text == "NULL" || !plainValue.MatchString(text) {
			text = strconv.Quote(text)
		}
		fmt.Fprintf(&line, " %s=%s", columns[i], text)
	}
	return line.String(), nil
}

// state is the user's, with the outbox, and without the values of auto-increment columns.
func (t *trial) state(ctx context.Context) ([]string, error) {
	lines, err := t.service.State(ctx)
	if err != nil {
		return nil, fmt.Errorf("Service.State: %w", err)
	}
	events, err := t.events(ctx)
	if err != nil {
		return nil, err
	}
	return t.counters.mask(ctx, slices.Concat(lines, events))
}

// events numbers the outbox's messages within their key, where their order is promised.
func (t *trial) events(ctx context.Context) (lines []string, err error) {
	if t.service.Outbox == nil {
		return nil, nil
	}
	counts := map[string]int{}
	for pending, err := range t.service.Outbox.Pending(ctx) {
		if err != nil {
			return nil, err
		}
		m := pending.Message
		line := fmt.Sprintf("outbox: topic=%s key=%q", m.Topic, m.Key)
		if len(m.Key) > 0 {
			counts[line]++
			line += fmt.Sprint(" number=", counts[line])
		}
		line += fmt.Sprintf(" value=%q", m.Value)
		for _, h := range m.Headers {
			if h.Key != header.ID {
				line += fmt.Sprintf(" %s=%q", h.Key, h.Value)
			}
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// compare says which lines got lacks, and which it has too many of.
func compare(want, got []string) (differences []string) {
	wanted, found := count(want), count(got)
	all := maps.Clone(wanted)
	maps.Copy(all, found)
	for _, line := range slices.Sorted(maps.Keys(all)) {
		switch w, f := wanted[line], found[line]; {
		case w == f:
		case w == 1 && f == 0:
			differences = append(differences, "missing: "+line)
		case w == 0 && f == 1:
			differences = append(differences, "extra:   "+line)
		default:
			differences = append(differences, fmt.Sprintf("%s, not %s: %s", times(f), times(w), line))
		}
	}
	if more := len(differences) - mostDifferences; more > 0 {
		differences = append(differences[:mostDifferences], fmt.Sprintf("and %d more", more))
	}
	return differences
}

func count(lines []string) map[string]int {
	counts := map[string]int{}
	for _, line := range lines {
		counts[line]++
	}
	return counts
}

func times(n int) string {
	if words := []string{"never", "once", "twice"}; n < len(words) {
		return words[n]
	}
	return fmt.Sprint(n, " times")
}

func indented(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("\n    " + shorten(line, longestLine))
	}
	return text.String()
}

// shorten keeps a user's text to one line that is safe for a terminal.
func shorten(text string, most int) string {
	runes := []rune(text)
	if len(runes) > most {
		runes = append(runes[:most], '…')
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}
