package stores

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/dedup/sqldedup"
)

const mysqlForm = "USER:PASSWORD@tcp(HOST:3306)/DATABASE"

func openMySQL(ctx context.Context, l Location, options Options) (*Store, error) {
	// The driver's own error may quote a part of the password.
	config, err := mysql.ParseDSN(l.DSN)
	switch {
	case err != nil && strings.Contains(err.Error(), "unknown config name"):
		return nil, errors.New("the MySQL DSN names a TLS configuration that only the service knows: write tls=true, which trusts this machine's authorities")
	case err != nil || strings.HasPrefix(l.DSN, "mysql://") || config.Net != "tcp" && config.Net != "tcp6" && config.Net != "tcp4" && config.Net != "unix":
		return nil, errors.New("the MySQL DSN cannot be read: write it as " + mysqlForm)
	case config.DBName == "":
		return nil, errors.New("the MySQL DSN names no database: write it as " + mysqlForm)
	}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	var store *Store
	if err == nil {
		store, err = openSQL(ctx, sql.OpenDB(connector), sqlKind{
			open:        sqldedup.MySQL,
			countTables: "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'onceward!_%' ESCAPE '!'",
		}, l.Name, options)
	}
	if err != nil {
		return nil, fmt.Errorf("MySQL at %s: %w", config.Addr, err)
	}
	return store, nil
}
