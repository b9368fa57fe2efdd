CREATE TABLE IF NOT EXISTS onceward_claims (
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
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS onceward_conflicts (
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
);
CREATE TABLE IF NOT EXISTS onceward_parked (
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
);
CREATE INDEX IF NOT EXISTS onceward_parked_queue ON onceward_parked (store, key_hash, seq);
CREATE TABLE IF NOT EXISTS onceward_parked_keys (
	store    BLOB    NOT NULL,
	key_hash BLOB    NOT NULL,
	scope    BLOB    NOT NULL,
	retry_at INTEGER,
	failures INTEGER NOT NULL,
	PRIMARY KEY (store, key_hash)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS onceward_parked_keys_due ON onceward_parked_keys (store, scope, retry_at);
CREATE TABLE IF NOT EXISTS onceward_calls (
	store       BLOB    NOT NULL,
	scope       BLOB    NOT NULL,
	id          BLOB    NOT NULL,
	fingerprint BLOB    NOT NULL,
	started_at  INTEGER NOT NULL,
	PRIMARY KEY (store, scope, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS onceward_horizons (
	store        BLOB    NOT NULL,
	scope        BLOB    NOT NULL,
	message_time INTEGER NOT NULL,
	PRIMARY KEY (store, scope)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS onceward_sweeps (
	store     BLOB    NOT NULL PRIMARY KEY,
	scope     BLOB    NOT NULL,
	id        BLOB    NOT NULL,
	due_at    INTEGER NOT NULL,
	retention INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS onceward_format (
	id      INTEGER PRIMARY KEY,
	version INTEGER NOT NULL
);
INSERT INTO onceward_format (id, version) VALUES (1, 1) ON CONFLICT DO NOTHING;
