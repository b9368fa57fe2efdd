CREATE TABLE IF NOT EXISTS onceward_outbox (
	seq           INTEGER PRIMARY KEY AUTOINCREMENT,
	topic         BLOB    NOT NULL,
	key_hash      INTEGER NOT NULL,
	enqueued_at   INTEGER NOT NULL,
	size          INTEGER NOT NULL,
	message       BLOB,
	large_message BLOB
);
CREATE TABLE IF NOT EXISTS onceward_outbox_shelf (
	seq           INTEGER PRIMARY KEY,
	topic         BLOB    NOT NULL,
	key_hash      INTEGER NOT NULL,
	enqueued_at   INTEGER NOT NULL,
	size          INTEGER NOT NULL,
	message       BLOB,
	large_message BLOB
);
CREATE INDEX IF NOT EXISTS onceward_outbox_by_key ON onceward_outbox_shelf (topic, key_hash, seq);
CREATE TABLE IF NOT EXISTS onceward_outbox_keys (
	key_hash INTEGER NOT NULL,
	never    INTEGER NOT NULL ON CONFLICT IGNORE
);
CREATE TABLE IF NOT EXISTS onceward_outbox_state (
	id      INTEGER PRIMARY KEY,
	version INTEGER NOT NULL,
	turn    INTEGER NOT NULL,
	leases  BLOB    NOT NULL
);
INSERT INTO onceward_outbox_state (id, version, turn, leases) VALUES (1, 1, 0, '[]')
	ON CONFLICT DO NOTHING;
