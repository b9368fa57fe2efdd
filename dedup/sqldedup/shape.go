package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// shapeLife is how long what was read about a table is believed.
	shapeLife = time.Second
	// maxShapes is the most tables that are remembered.
	maxShapes = 1024
)

// checkWord finds a CHECK in a table's definition. A false find only costs speed.
var checkWord = regexp.MustCompile(`(?i)\bCHECK\b`)

// shape is what the database says about a table. Column names are in lower case.
type shape struct {
	// engine is empty unless it is one that cannot roll back.
	engine  string
	columns map[string]column
	// unique holds the columns of each unique key, and primary those of the primary key.
	unique  [][]string
	primary []string
	foreign []foreignKey
	checks  bool
	// triggers is also true if there may be some that we cannot see.
	triggers bool
}

type column struct {
	// kind is the type as the database names it.
	kind string
	// bytes is the length up to which it holds any bytes and compares them as they are.
	bytes int
	// sumLimit is the largest amount that it holds exactly with either sign, or 0.
	sumLimit int64
	// loose is true if it may take text that differs in case for equal.
	loose bool
	// required is true if an INSERT must give it a value.
	required  bool
	generated bool
	// distinct is true if, left out of an upsert, it keeps any unique key that it is in from matching.
	distinct bool
}

// traits is what a flush needs to know of a target.
type traits struct {
	triggers bool
	// sumLimit is the largest sum to send for a counter, or 0 if it must not be summed.
	sumLimit int64
	looseKey bool
	// rivalKey is true if an upsert may meet another row than the counter's, through another unique key.
	rivalKey bool
	foreign  []foreignKey
	// recursive is true if the table has a foreign key to itself.
	recursive bool
}

func (s *shape) traits(of *target) (traits, error) {
	t := traits{triggers: s.triggers, foreign: s.foreign}
	t.recursive = slices.ContainsFunc(s.foreign, func(k foreignKey) bool { return strings.EqualFold(k.parent, of.table) })
	if err := s.checkEngine(of.table); err != nil || of.counter == "" {
		return t, err
	}
	counter, key := strings.ToLower(of.counter), make([]string, len(of.columns))
	for i, name := range of.columns {
		key[i] = strings.ToLower(name)
		t.looseKey = t.looseKey || s.columns[key[i]].loose
	}
	if !s.hasUnique(key) {
		return t, fmt.Errorf("a counter's Key must be the primary key or a unique one, and %q is neither", of.columns)
	}
	t.rivalKey = slices.ContainsFunc(s.unique, func(other []string) bool { return s.rivals(other, key, counter) })
	if s.triggers || s.checks || t.rivalKey || t.recursive || s.inKey(counter) {
		return t, nil
	}
	for name, c := range s.columns {
		// A sum is sent as an INSERT, which must be valid even if the row exists.
		if c.generated || c.required && name != counter && !slices.Contains(key, name) {
			return t, nil
		}
	}
	t.sumLimit = s.columns[counter].sumLimit
	return t, nil
}

// inKey reports whether the column is part of a unique key or a foreign one.
func (s *shape) inKey(name string) bool {
	return slices.Contains(slices.Concat(s.unique...), name) ||
		slices.ContainsFunc(s.foreign, func(k foreignKey) bool { return slices.Contains(k.columns, name) })
}

// rivals reports whether a row that is given only key and counter may equal, in
// the unique key other, a row with another key.
func (s *shape) rivals(other, key []string, counter string) bool {
	return slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(other, name) }) &&
		!slices.ContainsFunc(other, func(name string) bool {
			return s.columns[name].distinct && name != counter && !slices.Contains(key, name)
		})
}

func (s *shape) checkEngine(table string) error {
	if s.engine != "" {
		return fmt.Errorf("its engine, %s, cannot roll back: run ALTER TABLE %s ENGINE = InnoDB", s.engine, sqlrow.Quote(table))
	}
	return nil
}

func (s *shape) hasUnique(columns []string) bool {
	sorted := slices.Sorted(slices.Values(columns))
	return slices.ContainsFunc(s.unique, func(key []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(key)), sorted)
	})
}

// shapes remembers tables for shapeLife.
type shapes struct {
	mu    sync.Mutex
	known map[string]knownShape
}

type knownShape struct {
	*shape
	until time.Time
}

// findTraits asks in this very transaction, as the pool may have no other connection.
func (t *Tx) findTraits(ctx context.Context, targets []*target) error {
	s := t.store
	for _, to := range targets {
		var err error
		found := s.shapes.get(to.table, t.terms.since)
		if strings.Contains(to.table+to.counter+strings.Join(to.columns, ""), "\x00") {
			err = errors.New("a name holds a zero byte")
		} else if found == nil {
			found, err = s.inspect(ctx, t.direct.tx, to.table)
			t.earlySnapshot = t.earlySnapshot || s.dialect.snapshot && !t.finished
		}
		if err == nil {
			to.traits, err = found.traits(to)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", to.table, err)
		}
	}
	return nil
}

// get returns the shape of table if it was to be believed at that time, and else nil.
func (c *shapes) get(table string, at time.Time) *shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.known[table]; at.Before(known.until) {
		return known.shape
	}
	return nil
}

func (s *Store) inspect(ctx context.Context, db sqlrow.Querier, table string) (*shape, error) {
	found, err := s.dialect.inspect(ctx, db, table)
	if err != nil {
		return nil, err
	}
	c := &s.shapes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil && s.dialect.hidesTriggers {
		s.config.Logger.WarnContext(ctx, "buffered writes are not merged, because the server hides triggers from this user: "+
			"grant it TRIGGER on the database, or set Config.NoHiddenTriggers")
	}
	if c.known == nil || len(c.known) == maxShapes {
		c.known = make(map[string]knownShape)
	}
	c.known[table] = knownShape{found, time.Now().Add(shapeLife)}
	return found, nil
}

// readKeys fills in the keys from rows of index name, whether that is the primary
// key, and column, in the order of each index.
func (s *shape) readKeys(ctx context.Context, db sqlrow.Querier, query, table string) error {
	var last string
	return sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
		var (
			index, name string
			primary     bool
		)
		if err := rows.Scan(&index, &primary, &name); err != nil {
			return err
		}
		if index != last || s.unique == nil {
			s.unique, last = append(s.unique, nil), index
		}
		key := &s.unique[len(s.unique)-1]
		if *key = append(*key, strings.ToLower(name)); primary {
			s.primary = *key
		}
		return nil
	}, table)
}
