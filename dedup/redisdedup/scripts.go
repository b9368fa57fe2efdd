package redisdedup

import (
	_ "embed"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/prelude.lua
	prelude string
	//go:embed lua/open.lua
	openSource string
	//go:embed lua/claim.lua
	claimSource string
	//go:embed lua/finish.lua
	finishSource string
	//go:embed lua/giveback.lua
	giveBackSource string
	//go:embed lua/conflict.lua
	conflictSource string
	//go:embed lua/dismiss.lua
	dismissSource string
	//go:embed lua/discard.lua
	discardSource string
	//go:embed lua/lookup.lua
	lookupSource string
	//go:embed lua/prune.lua
	pruneSource string
	//go:embed lua/retention.lua
	retentionSource string
)

// Every script returns an array, and is safe to run twice: go-redis sends a
// request again when its reply is lost, and so does link.
//
// A script that declares flags, even none, is refused as a whole by a server that
// is full or read-only, not at some write in its middle. A full server takes no
// new message, but still the markers of those that have run, and pruning.
var (
	openScript      = newScript("allow-oom", openSource)
	claimScript     = newScript("", prelude+claimSource)
	finishScript    = newScript("allow-oom", prelude+finishSource)
	giveBackScript  = newScript("allow-oom", prelude+giveBackSource)
	conflictScript  = newScript("", prelude+conflictSource)
	dismissScript   = newScript("allow-oom", prelude+dismissSource)
	discardScript   = newScript("allow-oom", prelude+discardSource)
	lookupScript    = newScript("no-writes", prelude+lookupSource)
	pruneScript     = newScript("allow-oom", prelude+pruneSource)
	retentionScript = newScript("allow-oom", prelude+retentionSource)
)

type script struct{ source, hash string }

func newScript(flags, body string) script {
	source := "#!lua flags=" + flags + "\n" + body
	return script{source, redis.NewScript(source).Hash()}
}

// call is one run of a script. The store's hash and its birth go in front of
// keys and args. These have the type that go-redis takes and gives.
type call struct {
	script     script
	keys, args []any

	replies []any
	err     error
}
