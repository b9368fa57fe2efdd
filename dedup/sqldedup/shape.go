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
}

// traits is what a flush needs to know of a target.
type traits struct {
	triggers bool
	// sumLimit is the largest sum to send for a counter, or 0 if it must not be summed.
	sumLimit int64
	looseKey bool
}

func (s *shape) traits(of *target) (traits, error) {
	t := traits{triggers: s.triggers}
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
	if s.triggers || s.checks || slices.Contains(slices.Concat(s.unique...), counter) {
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

func (s *shape) checkEngine(table string) error {
	if s.engine != "" {
		return fmt.Errorf("its engine, %s, cannot roll back: run ALTER TABLE %s ENGINE = InnoDB", s.engine, quote(table))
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
	warn  sync.Once
}

type knownShape struct {
	*shape
	until time.Time
}

// traitsOf asks through db, the flushing transaction, as the pool may have no other connection.
func (s *Store) traitsOf(ctx context.Context, db querier, of *target) (traits, error) {
	if strings.Contains(of.table+of.counter+strings.Join(of.columns, ""), "\x00") {
		return traits{}, errors.New("a name holds a zero byte")
	}
	s.shapes.mu.Lock()
	known := s.shapes.known[of.table]
	s.shapes.mu.Unlock()
	if now := time.Now(); !now.Before(known.until) {
		found, err := s.dialect.inspect(ctx, db, of.table)
		if err != nil {
			return traits{}, err
		}
		if s.dialect.hidesTriggers {
			s.shapes.warn.Do(func() {
				s.config.Logger.WarnContext(ctx, "buffered writes are not merged, because the server hides triggers from this user: "+
					"grant it TRIGGER on the database, or set Config.NoHiddenTriggers")
			})
		}
		known = knownShape{found, now.Add(shapeLife)}
		s.shapes.mu.Lock()
		if s.shapes.known == nil || len(s.shapes.known) == maxShapes {
			s.shapes.known = make(map[string]knownShape)
		}
		s.shapes.known[of.table] = known
		s.shapes.mu.Unlock()
	}
	return known.traits(of)
}

// readKeys fills in the keys from rows of index name, whether that is the primary
// key, and column, in the order of each index.
func (s *shape) readKeys(ctx context.Context, db querier, query, table string) error {
	var last string
	return eachRow(ctx, db, query, func(rows *sql.Rows) error {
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
