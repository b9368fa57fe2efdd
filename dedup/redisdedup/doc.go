// Package redisdedup runs each message's handler to completion once, with a
// redsync lock and a done marker in Redis.
//
// The lock keeps a second worker out while the handler runs, and the marker
// stops every later delivery. Redis commands queued on the Lease run in one step
// with the marker, and so happen once. An effect anywhere else can repeat if the
// worker dies before the marker is written; the Lease has what the other system
// needs to recognise the repeat.
package redisdedup

// Where to read:
//
//	opening          guard, config; server checks the settings
//	what is stored   keys, record, lua/prelude.lua
//	a run            handler or do, deliver; lock, pool and lua/claim.lua; trail and lua/finish.lua
//	the user's side  lease, queue
//	reaching Redis   steps and batch share round trips; link sends them; receipt waits for disk and replicas
//	for people       conflict, partial, lookup
//	retention        retention, recorded, lua/prune.lua
