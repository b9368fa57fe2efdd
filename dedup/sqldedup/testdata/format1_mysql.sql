CREATE TABLE IF NOT EXISTS onceward_claims (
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
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_conflicts (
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
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_parked (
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
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_parked_keys (
	store    VARBINARY(64)  NOT NULL,
	key_hash BINARY(32)     NOT NULL,
	scope    VARBINARY(255) NOT NULL,
	retry_at BIGINT,
	failures BIGINT         NOT NULL,
	PRIMARY KEY (store, key_hash),
	KEY onceward_parked_keys_due (store, scope, retry_at)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_calls (
	store       VARBINARY(64)  NOT NULL,
	scope       VARBINARY(255) NOT NULL,
	id          VARBINARY(255) NOT NULL,
	fingerprint BINARY(32)     NOT NULL,
	started_at  BIGINT         NOT NULL,
	PRIMARY KEY (store, scope, id)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_horizons (
	store        VARBINARY(64)  NOT NULL,
	scope        VARBINARY(255) NOT NULL,
	message_time BIGINT         NOT NULL,
	PRIMARY KEY (store, scope)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_sweeps (
	store     VARBINARY(64)  NOT NULL,
	scope     VARBINARY(255) NOT NULL,
	id        VARBINARY(255) NOT NULL,
	due_at    BIGINT         NOT NULL,
	retention BIGINT         NOT NULL,
	PRIMARY KEY (store)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS onceward_format (
	id      INT NOT NULL PRIMARY KEY,
	version INT NOT NULL
) ENGINE = InnoDB;
INSERT INTO onceward_format (id, version) VALUES (1, 1) ON DUPLICATE KEY UPDATE id = id;
