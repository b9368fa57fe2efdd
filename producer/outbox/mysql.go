package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// leastPacket holds a full statement and one more message of the largest size, in hexadecimal.
const leastPacket = 4 << 20

func mysqlDialect() dialect {
	return dialect{
		schema:      MySQLSchema(),
		schemaName:  "outbox.MySQLSchema",
		checkServer: checkMySQL,
		checkTables: checkMySQLTables,
		queue:       mysqlTable("onceward_outbox"),
		shelf:       mysqlTable("onceward_outbox_shelf"),
		shelfByKey:  "onceward_outbox_shelf FORCE INDEX (onceward_outbox_by_key)",
		copyOnce:    " LOCK IN SHARE MODE ON DUPLICATE KEY UPDATE seq = onceward_outbox_shelf.seq",
		// UNIX_TIMESTAMP(NOW(3)) goes through local time, which repeats an hour each autumn.
		now:         "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
		connections: 4,
		deleters:    3,
		locksKeys:   true,
		reading:     asItIs,
		writing:     asItIs,
	}
}

func mysqlTable(name string) table {
	bySeq := name + " FORCE INDEX (PRIMARY)"
	return table{name: name, bySeq: bySeq, deleteBySeq: "DELETE " + name + " FROM " + bySeq}
}

func asItIs(s statement) statement { return s }

// describe runs a query for names and values.
func describe(ctx context.Context, d *database, query string) (map[string]string, error) {
	pairs, err := collect(ctx, d, query, func(rows *sql.Rows, pair *[2]string) error { return rows.Scan(&pair[0], &pair[1]) })
	described := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		described[pair[0]] = strings.ToLower(pair[1])
	}
	return described, err
}

func checkMySQL(ctx context.Context, d *database) error {
	// MariaDB before 11.1 says tx_isolation.
	settings, err := describe(ctx, d, `SHOW VARIABLES WHERE Variable_name IN
		('autocommit', 'transaction_isolation', 'tx_isolation', 'max_allowed_packet', 'log_bin', 'sync_binlog')`)
	if err != nil {
		return fmt.Errorf("read the server's settings: %w", err)
	}
	// InnoDB shows a commit before it syncs it, unless a synced binary log went first.
	d.showsUnsynced = settings["log_bin"] != "on" || settings["sync_binlog"] != "1"

	var problems []error
	if settings["autocommit"] != "on" {
		problems = append(problems, errors.New("autocommit is off, so the relay would read from old snapshots: put autocommit=1 in the DSN"))
	}
	for _, name := range []string{"transaction_isolation", "tx_isolation"} {
		if settings[name] == "read-uncommitted" {
			problems = append(problems, fmt.Errorf("%s is READ-UNCOMMITTED, so the relay would send rows that roll back: set it to READ-COMMITTED", name))
			break
		}
	}
	if packet, err := strconv.Atoi(settings["max_allowed_packet"]); err == nil && packet < leastPacket {
		problems = append(problems, fmt.Errorf("max_allowed_packet is %d, too small for the largest message: set it to %d or more", packet, leastPacket))
	}
	return errors.Join(problems...)
}

func messageTypes(table string) [][2]string {
	return [][2]string{
		{table + ".topic", "VARBINARY(249)"}, {table + ".key_hash", "BIGINT"}, {table + ".enqueued_at", "BIGINT"}, {table + ".size", "INT"},
		{table + ".message", fmt.Sprintf("VARBINARY(%d)", smallBytes)}, {table + ".large_message", "MEDIUMBLOB"},
	}
}

// checkMySQLTables looks for what would fail silently: a table that does not
// roll back, a column that merges or cuts values, a lock row that locks nothing.
func checkMySQLTables(ctx context.Context, d *database) error {
	const ours = ` WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME IN
		('onceward_outbox', 'onceward_outbox_shelf', 'onceward_outbox_keys', 'onceward_outbox_state')`
	var problems []error
	for _, check := range []struct {
		query, what string
		want        [][2]string
	}{
		{"SELECT TABLE_NAME, COALESCE(ENGINE, '') FROM information_schema.TABLES" + ours, "engine", [][2]string{
			{"onceward_outbox", "InnoDB"}, {"onceward_outbox_shelf", "InnoDB"}, {"onceward_outbox_keys", "InnoDB"}, {"onceward_outbox_state", "InnoDB"},
		}},
		{"SELECT TABLE_NAME, GROUP_CONCAT(COLUMN_NAME) FROM information_schema.STATISTICS" + ours + " AND INDEX_NAME = 'PRIMARY' GROUP BY TABLE_NAME", "primary key", [][2]string{
			{"onceward_outbox", "seq"}, {"onceward_outbox_shelf", "seq"}, {"onceward_outbox_keys", "key_hash"}, {"onceward_outbox_state", "id"},
		}},
		{`SELECT CONCAT(TABLE_NAME, '.', COLUMN_NAME), CONCAT(IF(DATA_TYPE = 'varbinary', COLUMN_TYPE, DATA_TYPE),
			IF(EXTRA = 'auto_increment', ' auto_increment', '')) FROM information_schema.COLUMNS` + ours, "type", append(append(messageTypes("onceward_outbox"), messageTypes("onceward_outbox_shelf")...), [][2]string{
			{"onceward_outbox.seq", "BIGINT AUTO_INCREMENT"}, {"onceward_outbox_shelf.seq", "BIGINT"},
			{"onceward_outbox_keys.key_hash", "BIGINT"}, {"onceward_outbox_keys.reused_at", "BIGINT"},
			{"onceward_outbox_state.leases", "BLOB"}, {"onceward_outbox_state.syncs", "BIGINT"},
		}...)},
	} {
		found, err := describe(ctx, d, check.query)
		if err != nil {
			return fmt.Errorf("read the tables' definitions: %w", err)
		}
		for _, want := range check.want {
			if got := found[want[0]]; !strings.EqualFold(got, want[1]) {
				problems = append(problems, fmt.Errorf("the %s of %s is %q: change it to %s", check.what, want[0], got, want[1]))
			}
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w: %w", ErrSchema, errors.Join(problems...))
	}
	return nil
}
