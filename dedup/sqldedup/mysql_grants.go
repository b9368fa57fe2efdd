package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/internal/sqlrow"
)

var (
	// grantLine takes a line of SHOW GRANTS about whole databases apart into its
	// verb, privileges, database and grantee.
	grantLine = regexp.MustCompile("^(GRANT|REVOKE) ([A-Z_, ]+) ON (\\*|\\w+|`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\")\\.\\* (?:TO|FROM) (\\S+)")
	// patternPart is one character of a database's name in a grant, with its escape.
	patternPart = regexp.MustCompile(`(?s)\\?.`)
)

// seesTriggers reports whether the server shows conn the triggers of its database,
// as it does only to those who may create them. Unlike information_schema, SHOW
// GRANTS includes the active roles.
func seesTriggers(ctx context.Context, conn *sql.Conn, wildcards bool) (bool, error) {
	var (
		database sql.NullString
		grants   []string
	)
	if err := conn.QueryRowContext(ctx, "SELECT DATABASE()").Scan(&database); err != nil {
		return false, err
	}
	err := sqlrow.Each(ctx, conn, "SHOW GRANTS", func(rows *sql.Rows) error {
		grants = append(grants, "")
		return rows.Scan(&grants[len(grants)-1])
	})
	if _, refused := errors.AsType[*mysql.MySQLError](err); refused {
		return false, nil // as by a server without grant tables; not knowing only costs speed
	}
	return grantsTrigger(grants, database.String, wildcards), err
}

// grantsTrigger reports whether grants surely give TRIGGER on all of database.
// Where several patterns of one grantee match, the server picks one, so all must.
func grantsTrigger(grants []string, database string, wildcards bool) bool {
	var global, revoked bool
	local := make(map[string]bool)
	for _, line := range grants {
		part := grantLine.FindStringSubmatch(line)
		if part == nil {
			continue
		}
		verb, on, grantee := part[1], part[3], part[4]
		trigger := slices.ContainsFunc(strings.Split(part[2], ", "), func(p string) bool { return p == "TRIGGER" || p == "ALL PRIVILEGES" })
		switch {
		case on == "*":
			global = global || trigger
		case !namesDatabase(on, database, wildcards):
		case verb == "REVOKE":
			revoked = revoked || trigger
		default:
			others, seen := local[grantee]
			local[grantee] = trigger && (others || !seen)
		}
	}
	for _, granted := range local {
		if granted {
			return true
		}
	}
	return global && !revoked
}

// namesDatabase reports whether name, as a grant shows it, covers database.
func namesDatabase(name, database string, wildcards bool) bool {
	if mark := name[:1]; mark == "`" || mark == `"` {
		name = strings.ReplaceAll(name[1:len(name)-1], mark+mark, mark)
	}
	if !wildcards {
		return name == database
	}
	pattern := patternPart.ReplaceAllStringFunc(name, func(part string) string {
		switch part {
		case "%":
			return ".*"
		case "_":
			return "."
		}
		return regexp.QuoteMeta(strings.TrimPrefix(part, `\`))
	})
	matches, err := regexp.MatchString("^"+pattern+"$", database)
	return err == nil && matches
}
