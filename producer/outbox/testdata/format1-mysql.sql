CREATE TABLE IF NOT EXISTS onceward_outbox (
	seq           BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
	topic         VARBINARY(249) NOT NULL,
	key_hash      BIGINT         NOT NULL,
	enqueued_at   BIGINT         NOT NULL,
	size          INT            NOT NULL,
	message       VARBINARY(1024),
	large_message MEDIUMBLOB
) ENGINE = InnoDB COMMENT = 'MERGE_THRESHOLD=1';
CREATE TABLE IF NOT EXISTS onceward_outbox_shelf (
	seq           BIGINT         NOT NULL PRIMARY KEY,
	topic         VARBINARY(249) NOT NULL,
	key_hash      BIGINT         NOT NULL,
	enqueued_at   BIGINT         NOT NULL,
	size          INT            NOT NULL,
	message       VARBINARY(1024),
	large_message MEDIUMBLOB,
	KEY onceward_outbox_by_key (topic, key_hash, seq)
) ENGINE = InnoDB COMMENT = 'MERGE_THRESHOLD=1';
CREATE TABLE IF NOT EXISTS onceward_outbox_keys (
	key_hash  BIGINT NOT NULL PRIMARY KEY,
	reused_at BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB COMMENT = 'MERGE_THRESHOLD=1';
CREATE TABLE IF NOT EXISTS onceward_outbox_state (
	id      INT    NOT NULL PRIMARY KEY,
	version INT    NOT NULL,
	turn    BIGINT NOT NULL,
	leases  BLOB   NOT NULL,
	syncs   BIGINT NOT NULL
) ENGINE = InnoDB;
INSERT INTO onceward_outbox_state (id, version, turn, leases, syncs) VALUES (1, 1, 0, '[]', 0)
	ON DUPLICATE KEY UPDATE id = id;
