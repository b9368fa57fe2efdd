package history_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/history"
)

// script reads events that are parted by semicolons. Each is a kind, and then a
// value, "@offset" and "field=text" in any order. Topic, group, client and key
// have one default each.
func script(t *testing.T, text string) []history.Event {
	t.Helper()
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	var events []history.Event
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		e := history.Event{Kind: history.Kind(words[0]), Client: "c", Group: "g", Topic: "t", Key: "k", Offset: -1}
		texts := map[string]*string{"client": &e.Client, "group": &e.Group, "topic": &e.Topic, "key": &e.Key, "order": &e.Order, "txn": &e.Txn}
		for _, word := range words[1:] {
			switch field, text, named := strings.Cut(word, "="); {
			case field == "partition":
				e.Partition = number(text)
			case named:
				*texts[field] = text
			case word[0] == '@':
				e.Offset = int64(number(word[1:]))
			case word == "relayed":
				e.Relayed = true
			case word == "bykey":
				e.ByKey = true
			default:
				e.Value = word
			}
		}
		events = append(events, e)
	}
	return events
}
