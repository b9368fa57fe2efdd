package sqldedup

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
)

const mysqlSettings = `SHOW VARIABLES WHERE variable_name IN ('autocommit', 'transaction_isolation')`

// mysqlServer is what the store adapts to.
type mysqlServer struct {
	// interpolates is true if the driver sends arguments inside the statement
	// (interpolateParams) instead of preparing it.
	interpolates      bool
	showsTriggers     bool
	isolationVariable string
}

// probeMySQL checks db's settings.
func probeMySQL(ctx context.Context, db *sql.DB) (server mysqlServer, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return server, err
	}
	defer func() { _ = conn.Close() }()

	settings := make(map[string]string)
	err = eachRow(ctx, conn, mysqlSettings, func(rows *sql.Rows) error {
		var name, value string
		err := rows.Scan(&name, &value)
		settings[strings.ToLower(name)] = value
		return err
	})
	if err != nil {
		return server, err
	}
	if settings["autocommit"] != "ON" {
		return server, errors.New("autocommit is off, so pooled connections would read from old snapshots: " +
			"put autocommit=1 in the DSN")
	}
	server.isolationVariable = "transaction_isolation"
	if settings[server.isolationVariable] == "" {
		server.isolationVariable = "tx_isolation" // MariaDB before 11.1
	}
	if err := conn.QueryRowContext(ctx, mysqlSeesTriggers).Scan(&server.showsTriggers); err != nil {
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
