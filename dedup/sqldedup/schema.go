package sqldedup

import "fmt"

// formatVersion rises when tables change such that older code would misuse them.
const formatVersion = 1

// MySQLSchema returns the statements that create the tables of every Store in a
// MySQL database. Run them in order; running them again changes nothing.
func MySQLSchema() []string {
	return []string{
		`CREATE TABLE IF NOT EXISTS onceward_claims (
	store        VARBINARY(64)  NOT NULL,
	scope        VARBINARY(255) NOT NULL,
	id           VARBINARY(255) NOT NULL,
	fingerprint  BINARY(32)     NOT NULL,
	token        BIGINT         NOT NULL,
	state        TINYINT        NOT NULL,
	partition_id INT            NOT NULL,
	log_offset   BIGINT         NOT NULL,
	message_time BIGINT,
	claimed_at   BIGINT         NOT NULL,
	repeats      BIGINT         NOT NULL DEFAULT 0,
	result       MEDIUMBLOB,
	PRIMARY KEY (store, scope, id)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_conflicts (
	seq          BIGINT         NOT NULL AUTO_INCREMENT,
	store        VARBINARY(64)  NOT NULL,
	scope        VARBINARY(255) NOT NULL,
	id           VARBINARY(255) NOT NULL,
	partition_id INT            NOT NULL,
	log_offset   BIGINT         NOT NULL,
	message_time BIGINT,
	message_key  LONGBLOB,
	payload      LONGBLOB,
	headers      LONGBLOB,
	fingerprint  BINARY(32)     NOT NULL,
	omitted      TINYINT        NOT NULL,
	seen_at      BIGINT         NOT NULL,
	dismissed    TINYINT        NOT NULL DEFAULT 0,
	PRIMARY KEY (seq),
	UNIQUE KEY onceward_conflicts_content (store, scope, id, fingerprint)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_parked (
	seq          BIGINT         NOT NULL AUTO_INCREMENT,
	store        VARBINARY(64)  NOT NULL,
	scope        VARBINARY(255) NOT NULL,
	id           VARBINARY(255) NOT NULL,
	partition_id INT            NOT NULL,
	log_offset   BIGINT         NOT NULL,
	message_time BIGINT,
	message_key  LONGBLOB,
	payload      LONGBLOB,
	headers      LONGBLOB,
	key_hash     BINARY(32)     NOT NULL,
	reason       BLOB           NOT NULL,
	permanent    TINYINT        NOT NULL,
	may_be_copy  TINYINT        NOT NULL,
	attempts     BIGINT         NOT NULL,
	parked_at    BIGINT         NOT NULL,
	revision     BIGINT         NOT NULL,
	PRIMARY KEY (seq),
	KEY onceward_parked_queue (store, key_hash, seq)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_parked_keys (
	store    VARBINARY(64)  NOT NULL,
	key_hash BINARY(32)     NOT NULL,
	scope    VARBINARY(255) NOT NULL,
	retry_at BIGINT,
	failures BIGINT         NOT NULL,
	PRIMARY KEY (store, key_hash),
	KEY onceward_parked_keys_due (store, scope, retry_at)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_calls (
	store       VARBINARY(64)  NOT NULL,
	scope       VARBINARY(255) NOT NULL,
	id          VARBINARY(255) NOT NULL,
	fingerprint BINARY(32)     NOT NULL,
	started_at  BIGINT         NOT NULL,
	PRIMARY KEY (store, scope, id)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_horizons (
	store        VARBINARY(64)  NOT NULL,
	scope        VARBINARY(255) NOT NULL,
	message_time BIGINT         NOT NULL,
	PRIMARY KEY (store, scope)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_sweeps (
	store     VARBINARY(64)  NOT NULL,
	scope     VARBINARY(255) NOT NULL,
	id        VARBINARY(255) NOT NULL,
	due_at    BIGINT         NOT NULL,
	retention BIGINT         NOT NULL,
	PRIMARY KEY (store)
) ENGINE = InnoDB`,
		`CREATE TABLE IF NOT EXISTS onceward_format (
	id      INT NOT NULL PRIMARY KEY,
	version INT NOT NULL
) ENGINE = InnoDB`,
		fmt.Sprintf(`INSERT INTO onceward_format (id, version) VALUES (1, %d) ON DUPLICATE KEY UPDATE id = id`, formatVersion),
	}
}

// SQLiteSchema is MySQLSchema for SQLite.
func SQLiteSchema() []string {
	return []string{
		`CREATE TABLE IF NOT EXISTS onceward_claims (
	store        BLOB    NOT NULL,
	scope        BLOB    NOT NULL,
	id           BLOB    NOT NULL,
	fingerprint  BLOB    NOT NULL,
	token        INTEGER NOT NULL,
	state        INTEGER NOT NULL,
	partition_id INTEGER NOT NULL,
	log_offset   INTEGER NOT NULL,
	message_time INTEGER,
	claimed_at   INTEGER NOT NULL,
	result       BLOB,
	PRIMARY KEY (store, scope, id)
) WITHOUT ROWID`,
		`CREATE TABLE IF NOT EXISTS onceward_conflicts (
	seq          INTEGER PRIMARY KEY AUTOINCREMENT,
	store        BLOB    NOT NULL,
	scope        BLOB    NOT NULL,
	id           BLOB    NOT NULL,
	partition_id INTEGER NOT NULL,
	log_offset   INTEGER NOT NULL,
	message_time INTEGER,
	message_key  BLOB,
	payload      BLOB,
	headers      BLOB,
	fingerprint  BLOB    NOT NULL,
	omitted      INTEGER NOT NULL,
	seen_at      INTEGER NOT NULL,
	dismissed    INTEGER NOT NULL DEFAULT 0,
	UNIQUE (store, scope, id, fingerprint)
)`,
		`CREATE TABLE IF NOT EXISTS onceward_parked (
	seq          INTEGER PRIMARY KEY AUTOINCREMENT,
	store        BLOB    NOT NULL,
	scope        BLOB    NOT NULL,
	id           BLOB    NOT NULL,
	partition_id INTEGER NOT NULL,
	log_offset   INTEGER NOT NULL,
	message_time INTEGER,
	message_key  BLOB,
	payload      BLOB,
	headers      BLOB,
	key_hash     BLOB    NOT NULL,
	reason       BLOB    NOT NULL,
	permanent    INTEGER NOT NULL,
	may_be_copy  INTEGER NOT NULL,
	attempts     INTEGER NOT NULL,
	parked_at    INTEGER NOT NULL,
	revision     INTEGER NOT NULL
)`,
		`CREATE INDEX IF NOT EXISTS onceward_parked_queue ON onceward_parked (store, key_hash, seq)`,
		`CREATE TABLE IF NOT EXISTS onceward_parked_keys (
	store    BLOB    NOT NULL,
	key_hash BLOB    NOT NULL,
	scope    BLOB    NOT NULL,
	retry_at INTEGER,
	failures INTEGER NOT NULL,
	PRIMARY KEY (store, key_hash)
) WITHOUT ROWID`,
		`CREATE INDEX IF NOT EXISTS onceward_parked_keys_due ON onceward_parked_keys (store, scope, retry_at)`,
		`CREATE TABLE IF NOT EXISTS onceward_calls (
	store       BLOB    NOT NULL,
	scope       BLOB    NOT NULL,
	id          BLOB    NOT NULL,
	fingerprint BLOB    NOT NULL,
	started_at  INTEGER NOT NULL,
	PRIMARY KEY (store, scope, id)
) WITHOUT ROWID`,
		`CREATE TABLE IF NOT EXISTS onceward_horizons (
	store        BLOB    NOT NULL,
	scope        BLOB    NOT NULL,
	message_time INTEGER NOT NULL,
	PRIMARY KEY (store, scope)
) WITHOUT ROWID`,
		`CREATE TABLE IF NOT EXISTS onceward_sweeps (
	store     BLOB    NOT NULL PRIMARY KEY,
	scope     BLOB    NOT NULL,
	id        BLOB    NOT NULL,
	due_at    INTEGER NOT NULL,
	retention INTEGER NOT NULL
) WITHOUT ROWID`,
		`CREATE TABLE IF NOT EXISTS onceward_format (
	id      INTEGER PRIMARY KEY,
	version INTEGER NOT NULL
)`,
		fmt.Sprintf(`INSERT INTO onceward_format (id, version) VALUES (1, %d) ON CONFLICT DO NOTHING`, formatVersion),
	}
}
