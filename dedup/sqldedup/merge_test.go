package sqldedup

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestMergeKeepsWhatOrderCouldBeSeen(t *testing.T) {
	for _, c := range []struct {
		name, writes, want string
		inOrder            bool
	}{
		{name: "tables in first-use order", writes: "b a b a c", want: "bb aa c"},
		{name: "in order", writes: "b b a b", want: "bb a b", inOrder: true},
		{name: "nothing passes a trigger", writes: "a t t a b a t", want: "a tt aa b t"},
		{name: "rows and counters of one table", writes: "x r a x r a", want: "x r aa x r"},
		{name: "two counters of one table", writes: "x y x y", want: "xx yy"},
	} {
		summed, key := traits{sumLimit: 1}, []string{"k"}
		named := map[string]*target{
			"a": {table: "a"}, "b": {table: "b"}, "c": {table: "c"}, "t": {table: "t", traits: traits{triggers: true}},
			"r": {table: "STOCK"}, "x": {table: "stock", columns: key, traits: summed}, "y": {table: "stock", columns: key, traits: summed},
		}
		var (
			targets []*target
			writes  []write
			got     []string
		)
		for name := range strings.FieldsSeq(c.writes) {
			named[name].count++
			targets, writes = append(targets, named[name]), append(writes, write{target: named[name], values: []any{name}})
		}
		groups, reordered := merge(targets, writes, c.inOrder)
		for _, g := range groups {
			got = append(got, strings.Repeat(fmt.Sprint(g.writes[0].values...), len(g.writes)))
		}
		moved := strings.Join(got, "") != strings.ReplaceAll(c.writes, " ", "")
		if strings.Join(got, " ") != c.want || reordered != moved {
			t.Errorf("%s: got %v, reordered %v; want %s", c.name, got, reordered, c.want)
		}
	}
}

// A word is a parent, a counter that is a parent, or a child of either, and then the key.
func TestMergeLetsNoParentOvertakeAChildThatMayNeedIt(t *testing.T) {
	for _, c := range []struct{ name, writes, want string }{
		{"children follow their parents", "p1 c1 p2 c2 c1", "p1p2 c1c2c1"},
		{"the parent comes late", "p1 c2 p2", "p1 c2 p2"},
		{"the database may take the keys for equal", "pa cA pb", "pa cA pb"},
		{"merging resumes after a child of an older row", "p1 c0 p2 c2 p3 c3", "p1 c0 p2p3 c2c3"},
		{"counters follow their children", "c1 n1 c1 n1 c2 n2", "c1c1c2 n1n1n2"},
		{"the counter comes late", "n1 c2 n2", "n1 c2 n2"},
	} {
		key := []string{"K"}
		named := map[byte]*target{
			'p': {table: "orders", columns: key}, 'n': {table: "stock", columns: key, counter: "n"},
			'c': {table: "items", columns: key, traits: traits{foreign: []foreignKey{
				{"ORDERS", []string{"k"}, []string{"k"}}, {"stock", []string{"k"}, []string{"k"}},
			}}},
		}
		var (
			writes []write
			got    []string
		)
		for word := range strings.FieldsSeq(c.writes) {
			named[word[0]].count++
			writes = append(writes, write{target: named[word[0]], values: []any{word[1:], word}})
		}
		groups, _ := merge([]*target{named['p'], named['n'], named['c']}, writes, false)
		for _, g := range groups {
			got = append(got, "")
			for _, w := range g.writes {
				got[len(got)-1] += fmt.Sprint(w.values[1])
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestSumsAreSortedAndHideNoExtreme(t *testing.T) {
	for _, c := range []struct {
		name, writes, want string
		traits             traits
	}{
		{"sorted", "b:1 a:2 b:3 a:0", "a:2 b:4", traits{sumLimit: 127}},
		{"change of sign", "a:1 a:2 a:-3 a:-4 a:5", "a:3 a:-7 a:5", traits{sumLimit: 127}},
		{"column's limit", "a:100 a:27 a:1 b:-100 b:-28", "a:127 a:1 b:-100 b:-28", traits{sumLimit: 127}},
		{"int64's limit", "a:9223372036854775807 a:1 b:-9223372036854775808 b:-1",
			"a:9223372036854775807 a:1 b:-9223372036854775808 b:-1", traits{sumLimit: math.MaxInt64}},
		{"case counts", "a:1 A:2 a:3", "A:2 a:4", traits{sumLimit: 127}},
		{"case may not count", "a:1 A:2 a:3", "a:1 A:2 a:3", traits{sumLimit: 127, looseKey: true}},
	} {
		var (
			writes []write
			got    []string
		)
		for word := range strings.FieldsSeq(c.writes) {
			w := write{values: []any{word[:1]}}
			if _, err := fmt.Sscan(word[2:], &w.amount); err != nil {
				t.Fatal(err)
			}
			writes = append(writes, w)
		}
		for _, w := range sum(writes, c.traits) {
			got = append(got, fmt.Sprintf("%s:%d", w.values[0], w.amount))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}
