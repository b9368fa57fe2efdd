package mysqltest_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/mysqltest"
)

func TestEachServerIsWhatItsNameSays(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		var version string
		if err := mysqltest.Open(t, server.Config(t)).QueryRow("SELECT VERSION()").Scan(&version); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(version, "MariaDB") != (server == mysqltest.MariaDB) {
			t.Errorf("%s has version %s", server, version)
		}
	})
}

func TestPrivateServerKeepsItsDataWhenKilled(t *testing.T) {
	server := mysqltest.Private(t)
	db := mysqltest.Open(t, server.Config(t))
	db.SetMaxIdleConns(0)
	if _, err := db.Exec("CREATE TABLE kept AS SELECT 7 AS n"); err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if db.Ping() == nil {
		t.Fatal("the killed server answers")
	}
	server.Restart()
	var n int
	if err := db.QueryRow("SELECT n FROM kept").Scan(&n); err != nil || n != 7 {
		t.Errorf("after the restart: %d, %v; want 7", n, err)
	}
}
