package stores

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/onceward/onceward/dedup/sqldedup"
)

// pragmaForm takes apart a _pragma that bears on durability, in either of SQLite's spellings.
var pragmaForm = regexp.MustCompile(`(?i)^\s*(?:main\.)?(synchronous|journal_mode)\s*[(=]\s*['"]?(\w+)`)

// loginForm matches what may hold a password, and so must not be shown.
var loginForm = regexp.MustCompile(`:.*@`)

// sqliteFile is what we take from a DSN. The rest may change the file, as auto_vacuum does.
type sqliteFile struct{ path, synchronous, journal string }

func parseSQLite(dsn string) (f sqliteFile, err error) {
	path, query, _ := strings.Cut(dsn, "?")
	if rest, isURI := strings.CutPrefix(path, "file:"); isURI {
		if path, err = url.PathUnescape(strings.TrimPrefix(strings.TrimPrefix(rest, "//localhost"), "//")); err != nil {
			return f, err
		}
		if len(path) > 1 && filepath.VolumeName(path[1:]) != "" {
			path = path[1:] // as in file:///C:/orders.db
		}
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return f, err
	}
	f = sqliteFile{path: path}
	for _, pragma := range values["_pragma"] {
		if part := pragmaForm.FindStringSubmatch(pragma); part == nil {
			continue
		} else if strings.EqualFold(part[1], "synchronous") {
			f.synchronous = part[2]
		} else {
			f.journal = part[2]
		}
	}
	f.synchronous = cmp.Or(values.Get("_sync"), values.Get("_synchronous"), f.synchronous)
	f.journal = cmp.Or(values.Get("_journal"), values.Get("_journal_mode"), f.journal)
	return f, nil
}

// open uses mode=rw, which creates no file. Under mode=ro SQLite would leave the
// -wal and -shm files of an idle database behind.
func (f sqliteFile) open(settings url.Values) (*sql.DB, error) {
	path, err := filepath.Abs(f.path)
	if err != nil {
		return nil, err
	}
	settings.Set("mode", "rw")
	settings.Set("_busy_timeout", "5000")
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings.Encode()}
	return sql.Open("sqlite", uri.String())
}

// serviceSettings returns those of the DSN's settings that the store judges, less
// any that would take the file into WAL mode or out of it.
func (f sqliteFile) serviceSettings(ctx context.Context) (url.Values, error) {
	db, err := f.open(url.Values{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	var journal string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journal); err != nil {
		return nil, err
	}
	settings := url.Values{}
	if f.synchronous != "" {
		settings.Set("_synchronous", f.synchronous)
	}
	if f.journal != "" && journal != "wal" && !strings.EqualFold(f.journal, "wal") {
		settings.Set("_journal_mode", f.journal)
	}
	return settings, nil
}

func openSQLite(ctx context.Context, l Location, options Options) (*Store, error) {
	f, err := parseSQLite(l.DSN)
	if err != nil {
		return nil, fmt.Errorf("the SQLite DSN cannot be read: %w", err)
	}
	if _, err := os.Stat(f.path); err != nil && loginForm.MatchString(l.DSN) {
		return nil, errors.New("there is no such SQLite file, and its name looks like the DSN of a server: give that as --mysql or --redis")
	}
	store, err := f.openStore(ctx, l.Name, options)
	if err != nil {
		return nil, fmt.Errorf("SQLite file %q: %w", f.path, err)
	}
	return store, nil
}

func (f sqliteFile) openStore(ctx context.Context, name string, options Options) (*Store, error) {
	switch info, err := os.Stat(f.path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("it does not exist: give the path that the service uses")
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a file: give the path of the database itself")
	}
	var err error
	settings := url.Values{}
	if options.Strict {
		if settings, err = f.serviceSettings(ctx); err != nil {
			return nil, err
		}
	}
	if options.Write {
		settings.Set("_synchronous", "EXTRA")
	} else {
		settings.Set("_query_only", "true")
	}
	db, err := f.open(settings)
	if err != nil {
		return nil, err
	}
	return openSQL(ctx, db, sqlKind{
		open: sqldedup.SQLite, countTables: "SELECT COUNT(*) FROM sqlite_schema WHERE name GLOB 'onceward_*'",
	}, name, options)
}
