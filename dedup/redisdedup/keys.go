package redisdedup

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
)

const (
	// format changes with the names or the contents of keys.
	format = "1"
	// reserved begins every key of every store.
	reserved = "onceward:{"
)

// keyspace names a store's keys. They share a hash tag, so that one script can
// reach them all on Cluster.
//
//	onceward:{tag}name:store                      hash: format, birth, token, writes, retention
//	onceward:{tag}name:v1:id:6:orders:order-7     a record; 6 is the length of the scope
//	onceward:{tag}name:v1:lock:OWNER              a run's redsync mutex, whose value is OWNER
//	onceward:{tag}name:v1:horizons                hash: scope to Unix milliseconds
//	onceward:{tag}name:v1:conflicts               stream of JSON
//	onceward:{tag}name:v1:conflicts-seen          set of their digests
//	onceward:{tag}name:v1:conflict-counts         hash: digest of scope and id to how many it has had
//
// The name is left out if it is the tag. The first key has no version in its
// name, so that code of any version finds it, and refuses what it cannot read.
type keyspace struct {
	tag                                      string
	store, horizons                          string
	conflicts, conflictsSeen, conflictCounts string
	records, locks                           string
}

func newKeyspace(name, tag string) keyspace {
	name = url.QueryEscape(name)
	if tag = cmp.Or(tag, name); tag == name {
		name = ""
	}
	prefix := reserved + tag + "}" + name + ":"
	versioned := prefix + "v" + format + ":"
	return keyspace{
		tag:            tag,
		store:          prefix + "store",
		horizons:       versioned + "horizons",
		conflicts:      versioned + "conflicts",
		conflictsSeen:  versioned + "conflicts-seen",
		conflictCounts: versioned + "conflict-counts",
		records:        versioned + "id:",
		locks:          versioned + "lock:",
	}
}

// record returns the key of an id.
func (k keyspace) record(scope, id string) string {
	return k.records + strconv.Itoa(len(scope)) + ":" + scope + ":" + id
}

// parse is the inverse of record.
func (k keyspace) parse(record string) (scope, id string, ok bool) {
	rest, ours := strings.CutPrefix(record, k.records)
	digits, rest, _ := strings.Cut(rest, ":")
	size, err := strconv.Atoi(digits)
	if !ours || err != nil || size < 0 || size >= len(rest) || rest[size] != ':' {
		return "", "", false
	}
	return rest[:size], rest[size+1:], true
}

// recordPattern matches the store's records, and no other store's, in SCAN.
func (k keyspace) recordPattern() string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(k.records) + "*"
}
