// Package printable keeps text that others have chosen from acting on a terminal or a page.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text writes as escapes, such as \x1b and \n, whatever a terminal or a browser
// would act on or hide. Backslashes stay, so text that is escaped already is unchanged.
func Text(text string) string {
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			shown.WriteString(text[:size])
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			shown.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return shown.String()
}

// Lines is Text for text whose line breaks are meant.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = Text(lines[i])
	}
	return strings.Join(lines, "\n")
}
