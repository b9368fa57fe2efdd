package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/stores"
)

// storeServer is the flag for one kind of server. Its variable keeps a password off the command line.
type storeServer struct {
	kind                  stores.Kind
	flag, variable, usage string
}

var storeServers = []storeServer{
	{stores.MySQL, "mysql", "ONCEWARD_MYSQL_DSN", "the store's MySQL or MariaDB `DSN`: USER:PASSWORD@tcp(HOST:3306)/DATABASE"},
	{stores.SQLite, "sqlite", "ONCEWARD_SQLITE_DSN", "the store's SQLite `file`, or its DSN"},
	{stores.Redis, "redis", "ONCEWARD_REDIS_URL", "the store's Redis `URL`: redis://USER:PASSWORD@HOST:6379/0; for a sentinel add ?master_name=NAME"},
}

const storeChoices = "--mysql, --sqlite or --redis"

// storeFlags say where a service's dedup store is.
type storeFlags struct {
	cmd *cobra.Command
	// common is what the locations share.
	common stores.Location
}

func addStoreFlags(cmd *cobra.Command) *storeFlags {
	f, set := &storeFlags{cmd: cmd}, cmd.Flags()
	for _, s := range storeServers {
		set.String(s.flag, "", s.usage+" [$"+s.variable+"]")
	}
	set.StringVar(&f.common.Name, "store", "", "the store's `name`, as in its Config.Name [$"+variableFor("store")+"]")
	set.StringVar(&f.common.HashTag, "hash-tag", "", "a Redis store's `tag`, if it has a Config.HashTag")
	return f
}

// locations returns the servers on the command line or, if there are none, those in the environment.
func (f *storeFlags) locations() ([]stores.Location, error) {
	if err := fromEnvironment(f.cmd.Flag("store")); err != nil {
		return nil, err
	}
	var typed, inherited []stores.Location
	for _, s := range storeServers {
		l := f.common
		l.Kind = s.kind
		if l.DSN = f.cmd.Flag(s.flag).Value.String(); l.DSN != "" {
			typed = append(typed, l)
		} else if l.DSN = strings.TrimSpace(os.Getenv(s.variable)); l.DSN != "" {
			inherited = append(inherited, l)
		}
	}
	if len(typed) > 0 {
		return typed, nil
	}
	return inherited, nil
}

var errNoStore = errors.New("say where the messages are kept")

// open opens the one store that the flags name, for the caller to close.
func (f *storeFlags) open(ctx context.Context, options stores.Options) (*stores.Store, error) {
	switch found, err := f.locations(); {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("%w: give %s, with --store", errNoStore, storeChoices)
	case len(found) > 1:
		return nil, fmt.Errorf("both %s and %s are given, and a store is in one place: give %s", found[0].Kind, found[1].Kind, storeChoices)
	case found[0].Name == "":
		return nil, errors.New("--store is missing: give the store's Config.Name")
	default:
		return stores.Open(ctx, found[0], options)
	}
}
