package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/setting"
)

var (
	// ErrSchema means that the store's tables are missing, or not of its format.
	ErrSchema = errors.New("the store's tables are not as it needs them")
	// ErrNotDurable means that the database may lose a commit that it has
	// confirmed. The message's offset has moved on by then, so it would be lost too.
	ErrNotDurable = errors.New("the database may lose commits")
)

func notDurable(problem, remedy string) error {
	return fmt.Errorf("%w: %w, or accept the risk with Config.AllowLostCommits", ErrNotDurable, setting.Problem{Found: problem, Fix: remedy})
}

// ownTable is what one of the store's tables must have. Lists are separated by ", ".
type ownTable struct{ name, columns, primary, unique string }

func ownTables() []ownTable {
	return []ownTable{
		{name: "onceward_claims", columns: claimColumns + ", result", primary: "store, scope, id"},
		{name: "onceward_calls", columns: callColumns, primary: "store, scope, id"},
		{name: "onceward_conflicts", columns: "seq, store, dismissed, " + conflictColumns, primary: "seq", unique: "store, scope, id, fingerprint"},
		{name: "onceward_parked", columns: "seq, store, " + parkedColumns, primary: "seq"},
		{name: "onceward_parked_keys", columns: parkedKeyColumns, primary: "store, key_hash"},
		{name: "onceward_horizons", columns: horizonColumns, primary: "store, scope"},
		{name: "onceward_sweeps", columns: sweepColumns, primary: "store"},
	}
}

// prepareTables runs DDL only if there is no format row, which is written last.
// So a store needs no right to create tables that exist, and a table that was
// dropped is an error, not a silent loss of every id.
func (s *Store) prepareTables(ctx context.Context) error {
	version, err := s.readFormat(ctx)
	if err != nil && !s.config.ExistingTables {
		for _, statement := range s.dialect.schema {
			if _, err := s.execAlone(ctx, statement); err != nil {
				return fmt.Errorf("create tables: %w", err)
			}
		}
		version, err = s.readFormat(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: read onceward_format: %w; run the statements of MySQLSchema or SQLiteSchema", ErrSchema, err)
	}
	if version != formatVersion {
		return fmt.Errorf("%w: they have format %d, and this release uses format %d", ErrSchema, version, formatVersion)
	}
	for _, table := range ownTables() {
		err := s.alone(ctx, func(conn *sql.Conn) error {
			found, err := s.dialect.inspect(ctx, conn, table.name)
			if err != nil {
				return err
			}
			return table.check(found)
		})
		if err != nil {
			return fmt.Errorf("%w: table %s: %w", ErrSchema, table.name, err)
		}
	}
	return nil
}

func (s *Store) readFormat(ctx context.Context) (version int, err error) {
	err = s.alone(ctx, func(conn *sql.Conn) error {
		return conn.QueryRowContext(ctx, "SELECT version FROM onceward_format WHERE id = 1").Scan(&version)
	})
	return version, err
}

func (want ownTable) check(found *shape) error {
	problems := []error{found.checkEngine(want.name)}
	sizes := map[string]int{"store": MaxNameBytes, "scope": dedup.MaxScopeBytes, "id": dedup.MaxIDBytes}
	for name := range strings.SplitSeq(want.columns, ", ") {
		switch c, exists := found.columns[name]; {
		case !exists:
			problems = append(problems, fmt.Errorf("column %s is missing", name))
		case c.bytes < sizes[name]:
			problems = append(problems, fmt.Errorf("column %s is %s, which may take two values for one: make it VARBINARY(%d)",
				name, c.kind, sizes[name]))
		}
	}
	if !slices.Equal(found.primary, strings.Split(want.primary, ", ")) {
		problems = append(problems, fmt.Errorf("its primary key covers %q: make it PRIMARY KEY (%s)", found.primary, want.primary))
	}
	if want.unique != "" && !found.hasUnique(strings.Split(want.unique, ", ")) {
		problems = append(problems, fmt.Errorf("add UNIQUE (%s)", want.unique))
	}
	return errors.Join(problems...)
}
