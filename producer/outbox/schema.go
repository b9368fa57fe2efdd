package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// formatVersion rises when tables change such that older code would misuse them.
const formatVersion = 1

// ErrSchema means that the outbox's tables are missing, or not of its format.
var ErrSchema = errors.New("the outbox's tables are not as it needs them")

// MySQLSchema returns the statements that create the outbox's tables on MySQL
// or MariaDB. Run them in order; running them again changes nothing.
func MySQLSchema() []string {
	columns := fmt.Sprintf(`
	topic         VARBINARY(249) NOT NULL,
	key_hash      BIGINT         NOT NULL,
	enqueued_at   BIGINT         NOT NULL,
	size          INT            NOT NULL,
	message       VARBINARY(%d),
	large_message MEDIUMBLOB`, smallBytes)
	// Pages here are soon empty. Trying to merge each that is half empty doubles the cost of purging.
	const options = `
) ENGINE = InnoDB COMMENT = 'MERGE_THRESHOLD=1'`
	return []string{
		`CREATE TABLE IF NOT EXISTS onceward_outbox (
	seq           BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,` + columns + options,
		`CREATE TABLE IF NOT EXISTS onceward_outbox_shelf (
	seq           BIGINT         NOT NULL PRIMARY KEY,` + columns + `,
	KEY onceward_outbox_by_key (topic, key_hash, seq)` + options,
		`CREATE TABLE IF NOT EXISTS onceward_outbox_keys (
	key_hash  BIGINT NOT NULL PRIMARY KEY,
	reused_at BIGINT NOT NULL DEFAULT 0` + options,
		`CREATE TABLE IF NOT EXISTS onceward_outbox_state (
	id      INT    NOT NULL PRIMARY KEY,
	version INT    NOT NULL,
	turn    BIGINT NOT NULL,
	leases  BLOB   NOT NULL,
	syncs   BIGINT NOT NULL
) ENGINE = InnoDB`,
		fmt.Sprintf(`INSERT INTO onceward_outbox_state (id, version, turn, leases, syncs) VALUES (1, %d, 0, '[]', 0)
	ON DUPLICATE KEY UPDATE id = id`, formatVersion),
	}
}

// SQLiteSchema is MySQLSchema for SQLite.
func SQLiteSchema() []string {
	const columns = `
	topic         BLOB    NOT NULL,
	key_hash      INTEGER NOT NULL,
	enqueued_at   INTEGER NOT NULL,
	size          INTEGER NOT NULL,
	message       BLOB,
	large_message BLOB
)`
	return []string{
		`CREATE TABLE IF NOT EXISTS onceward_outbox (
	seq           INTEGER PRIMARY KEY AUTOINCREMENT,` + columns,
		`CREATE TABLE IF NOT EXISTS onceward_outbox_shelf (
	seq           INTEGER PRIMARY KEY,` + columns,
		`CREATE INDEX IF NOT EXISTS onceward_outbox_by_key ON onceward_outbox_shelf (topic, key_hash, seq)`,
		// SQLite needs no lock rows. No statement gives "never" a value, so it skips them all.
		`CREATE TABLE IF NOT EXISTS onceward_outbox_keys (
	key_hash INTEGER NOT NULL,
	never    INTEGER NOT NULL ON CONFLICT IGNORE
)`,
		`CREATE TABLE IF NOT EXISTS onceward_outbox_state (
	id      INTEGER PRIMARY KEY,
	version INTEGER NOT NULL,
	turn    INTEGER NOT NULL,
	leases  BLOB    NOT NULL
)`,
		fmt.Sprintf(`INSERT INTO onceward_outbox_state (id, version, turn, leases) VALUES (1, %d, 0, '[]')
	ON CONFLICT DO NOTHING`, formatVersion),
	}
}

// prepare runs DDL only if there is no version, which is written last. So the
// outbox needs no right to create tables that exist, and a table that was
// dropped is an error, not a silent loss of its messages.
func (d *database) prepare(ctx context.Context, existingTables bool) error {
	if err := d.checkServer(ctx, d); err != nil {
		return err
	}
	version, err := d.readVersion(ctx)
	if err != nil && !existingTables {
		for _, statement := range d.schema {
			if _, err := d.exec(ctx, statement); err != nil {
				return fmt.Errorf("create tables: %w", err)
			}
		}
		version, err = d.readVersion(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: read onceward_outbox_state: %w; run the statements of %s", ErrSchema, err, d.schemaName)
	}
	if version != formatVersion {
		return fmt.Errorf("%w: they have format %d, and this release uses format %d", ErrSchema, version, formatVersion)
	}
	for _, table := range []struct{ from, columns string }{
		{d.queue.name, "seq, " + newColumns},
		{d.shelfByKey, "seq, " + newColumns},
		{"onceward_outbox_keys", "key_hash"},
		{"onceward_outbox_state", "turn, leases"},
	} {
		query := "SELECT " + table.columns + " FROM " + table.from + " LIMIT 0"
		if _, err := collect(ctx, d, query, scanOne[int]); err != nil {
			return fmt.Errorf("%w: %s: %w; compare it with %s", ErrSchema, table.from, err, d.schemaName)
		}
	}
	return d.checkTables(ctx, d)
}

func (d *database) readVersion(ctx context.Context) (int, error) {
	versions, err := collect(ctx, d, "SELECT version FROM onceward_outbox_state WHERE id = 1", scanOne[int])
	if err != nil {
		return 0, err
	}
	if len(versions) == 0 {
		return 0, sql.ErrNoRows
	}
	return versions[0], nil
}
