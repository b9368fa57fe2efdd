package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"

	"github.com/onceward/onceward/internal/setting"
	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	mysqlSettings = `SHOW VARIABLES WHERE variable_name IN ('autocommit', 'transaction_isolation',
		'max_allowed_packet', 'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'partial_revokes',
		'max_connections', 'max_user_connections')`
	mysqlOtherEngines = `SELECT table_name, engine FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' AND engine <> 'InnoDB' LIMIT 16`
	mysqlConnected     = "SHOW GLOBAL STATUS LIKE 'Threads_connected'"
	mysqlUserConnected = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = SUBSTRING_INDEX(USER(), '@', 1)"

	// leastPacket holds a statement about the largest batch, with the longest ids.
	leastPacket = 8 << 20
	// packetSlack is room for what a statement holds besides a kept message.
	packetSlack = 64 << 10
)

// mysqlServer is what the store adapts to.
type mysqlServer struct {
	// interpolates is true if the driver sends arguments inside the statement
	// (interpolateParams) instead of preparing it.
	interpolates      bool
	showsTriggers     bool
	isolationVariable string
	packet            int
	workers           int
	// The server takes so many connections in all, and so many of this user unless that is 0.
	connections, userConnections int
}

// spareConnections keeps one in connectionShare of each limit in reserve.
func (s mysqlServer) spareConnections(ctx context.Context, db *sql.DB) (int, error) {
	left := func(limit, used int) int { return limit - max(1, limit/connectionShare) - used }
	var used int
	if err := db.QueryRowContext(ctx, mysqlConnected).Scan(new(string), &used); err != nil {
		return 0, err
	}
	spare := left(s.connections, used)
	if s.userConnections == 0 {
		return spare, nil
	}
	err := db.QueryRowContext(ctx, mysqlUserConnected).Scan(&used)
	return min(spare, left(s.userConnections, used)), err
}

// keptLimit is the largest message that fits a statement, in which escaping may double it.
func (s mysqlServer) keptLimit() int {
	room := s.packet - packetSlack
	if s.interpolates {
		room /= 2
	}
	return min(room, MaxKeptBytes)
}

// probeMySQL checks db's settings.
func probeMySQL(ctx context.Context, db *sql.DB, config Config) (server mysqlServer, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return server, err
	}
	defer func() { _ = conn.Close() }()

	settings, err := readPairs(ctx, conn, mysqlSettings)
	if err != nil {
		return server, err
	}
	if server, err = judgeMySQL(settings, config); err != nil {
		return server, err
	}
	// Only a buffered write tells us that a handler uses a table.
	others, err := readPairs(ctx, conn, mysqlOtherEngines)
	if err != nil {
		return server, err
	}
	for table, engine := range others {
		config.Logger.WarnContext(ctx, "a table cannot roll back, so a handler's writes to it may repeat",
			"table", table, "engine", engine, setting.FixKey, "give it ENGINE = InnoDB")
	}
	if server.showsTriggers, err = seesTriggers(ctx, conn, settings["partial_revokes"] != "ON"); err != nil {
		return server, err
	}
	err = conn.Raw(func(raw any) error {
		if execer, ok := raw.(driver.ExecerContext); ok {
			_, err := execer.ExecContext(ctx, "DO ?", []driver.NamedValue{{Ordinal: 1, Value: int64(0)}})
			server.interpolates = err == nil
		}
		return nil
	})
	return server, err
}

func judgeMySQL(settings map[string]string, config Config) (mysqlServer, error) {
	server := mysqlServer{isolationVariable: "transaction_isolation"}
	if settings[server.isolationVariable] == "" {
		server.isolationVariable = "tx_isolation" // older MariaDB
	}
	server.connections, _ = strconv.Atoi(settings["max_connections"])
	server.userConnections, _ = strconv.Atoi(settings["max_user_connections"])
	connections := min(server.connections, cmp.Or(server.userConnections, server.connections))
	server.workers = min(max(usualWorkers, connections/connectionShare), maxWorkers)

	var problems []error
	if settings["autocommit"] != "ON" {
		problems = append(problems, setting.Problem{
			Found: "autocommit is off, so pooled connections would read from old snapshots", Fix: "put autocommit=1 in the DSN",
		})
	}
	if server.packet, _ = strconv.Atoi(settings["max_allowed_packet"]); server.packet < leastPacket {
		problems = append(problems, setting.Problem{
			Found: fmt.Sprintf("max_allowed_packet is %d", server.packet), Fix: fmt.Sprintf("set it to %d or more", leastPacket),
		})
	}
	// MariaDB's 3 syncs more often than 1.
	if flush := settings["innodb_flush_log_at_trx_commit"]; flush != "1" && flush != "3" && !config.AllowLostCommits {
		problems = append(problems, notDurable("innodb_flush_log_at_trx_commit is "+flush, "set it to 1"))
	}
	// Crash recovery rolls back what is prepared but missing from the binary log.
	if every := settings["sync_binlog"]; settings["log_bin"] == "ON" && every != "1" && !config.AllowLostCommits {
		problems = append(problems, notDurable("the binary log is on and sync_binlog is "+every, "set it to 1"))
	}
	return server, errors.Join(problems...)
}

func readPairs(ctx context.Context, db sqlrow.Querier, query string) (map[string]string, error) {
	pairs := make(map[string]string)
	return pairs, sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
		var name, value string
		err := rows.Scan(&name, &value)
		pairs[name] = value
		return err
	})
}
