package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/sqlrow"
)

// foreignKey has column names in lower case.
type foreignKey struct {
	parent                 string
	columns, parentColumns []string
}

// readForeignKeys takes rows of key name, parent table, column and the parent's
// column, in the order of each key.
func readForeignKeys(ctx context.Context, db sqlrow.Querier, query, table string) (keys []foreignKey, err error) {
	var last string
	err = sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
		var name, parent, from, to string
		if err := rows.Scan(&name, &parent, &from, &to); err != nil {
			return err
		}
		if name != last || keys == nil {
			keys, last = append(keys, foreignKey{parent: parent}), name
		}
		k := &keys[len(keys)-1]
		k.columns, k.parentColumns = append(k.columns, strings.ToLower(from)), append(k.parentColumns, strings.ToLower(to))
		return nil
	}, table)
	return keys, err
}

// link is a foreign key between two targets of one flush. It keeps a child from
// being sent after a parent that was written later, which might be the very row
// that it lacked. Only the database knows which values are equal, so any parent
// might be, unless an earlier one had exactly the child's values.
//
// The opposite move needs no such care: if the database refuses a child that has
// overtaken its parent, the writes are sent again in order.
type link struct {
	child, parent *target
	// from and to are where the key is among the values of each, or nil if not all of it is.
	from, to []int
	// written holds, for the key of each parent so far, the group that first has it.
	written map[string]*group
}

func findLinks(targets []*target) (links []link) {
	for _, child := range targets {
		for _, k := range child.traits.foreign {
			for _, parent := range targets {
				// Writes to a recursive table keep their order anyway.
				if strings.EqualFold(parent.table, k.parent) && !strings.EqualFold(parent.table, child.table) {
					links = append(links, link{child, parent, child.find(k.columns), parent.find(k.parentColumns), make(map[string]*group)})
				}
			}
		}
	}
	return links
}

// find returns the index of each name among t's columns, or nil if one is missing.
func (t *target) find(names []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		if indexes[i] = slices.IndexFunc(t.columns, func(c string) bool { return strings.EqualFold(c, name) }); indexes[i] < 0 {
			return nil
		}
	}
	return indexes
}

// keyAt is the same for two writes only if their values at indexes are, in type too.
func (w write) keyAt(indexes []int) string {
	var key []byte
	for _, i := range indexes {
		key = fmt.Appendf(key, "%T %#[1]v,", w.values[i])
	}
	return string(key)
}

// parentOf returns the group with the parent of w, which is a child, if that is known.
func (l link) parentOf(w write) *group {
	if l.from == nil {
		return nil
	}
	return l.written[w.keyAt(l.from)]
}

// beforePlacing spares a child the refusal that is certain ahead of a new row that is its parent.
func (l link) beforePlacing(w write) {
	if w.target != l.child || l.parent.counter != "" || l.child.open == nil {
		return
	}
	if parent := l.parentOf(w); parent != nil && parent.place > l.child.open.place {
		l.child.open = nil
	}
}

// afterPlacing follows w's joining its target's open group.
func (l link) afterPlacing(w write) {
	switch open := l.parent.open; {
	case w.target == l.parent && l.to != nil:
		if key := w.keyAt(l.to); l.written[key] == nil {
			l.written[key] = open
		}
	case w.target == l.child && open != nil && open.place < l.child.open.place && l.parentOf(w) == nil:
		l.parent.open = nil
	}
}
