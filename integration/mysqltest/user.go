package mysqltest

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/integration/internal/must"
)

// User creates an account with privileges, such as "SELECT, INSERT", on the
// database of root, and returns the settings that log in as it. The account is
// dropped when the test ends.
func User(t testing.TB, root *mysql.Config, privileges string) *mysql.Config {
	t.Helper()
	admin, user := Open(t, root), root.Clone()
	admin.SetMaxIdleConns(0)
	execute := func(statement string) {
		t.Helper()
		_, err := admin.Exec(statement)
		must.Succeed(t, err)
	}
	user.User, user.Passwd = "u"+rand.Text(), rand.Text()
	execute(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", user.User, user.Passwd))
	t.Cleanup(func() { execute("DROP USER " + user.User) })
	execute(fmt.Sprintf("GRANT %s ON %s.* TO %s", privileges, user.DBName, user.User))
	return user
}
