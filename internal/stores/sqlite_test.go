package stores

import (
	"net/url"
	"strings"
	"testing"
)

func TestReadingASQLiteDSN(t *testing.T) {
	for dsn, want := range map[string]sqliteFile{
		"50% #1.db":                        {path: "50% #1.db"},
		"file:my%20orders.db?cache=shared": {path: "my orders.db"},
		"file:///var/orders.db":            {path: "/var/orders.db"},
		"file://localhost/var/orders.db":   {path: "/var/orders.db"},
		"o.db?_pragma=SYNCHRONOUS(1)&_pragma=journal_mode%3D'off'": {"o.db", "1", "off"},
		"o.db?_pragma=synchronous(2)&_sync=0&_journal_mode=WAL":    {"o.db", "0", "WAL"},
	} {
		if got, err := parseSQLite(dsn); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", dsn, got, err, want)
		}
	}
}

func FuzzSQLitePathSurvivesAURI(f *testing.F) {
	f.Add("a b?#%.db", "_pragma=synchronous(1)")
	f.Fuzz(func(t *testing.T, name, query string) {
		path := "/data/" + name
		got, err := parseSQLite((&url.URL{Scheme: "file", Path: path}).String() + "?" + query)
		if err == nil && got.path != path || err != nil && !strings.ContainsAny(query, "%;&") {
			t.Errorf("%q is read as %q, %v", path, got.path, err)
		}
	})
}
