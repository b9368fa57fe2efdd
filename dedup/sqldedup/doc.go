// Package sqldedup applies each message to a MySQL, MariaDB or SQLite database once.
//
// A Store claims the message's id in the same transaction as the handler's
// writes, so both commit or neither does. A handler may run more than once;
// only what it writes through its Tx happens once.
package sqldedup

// Where to read:
//
//	opening          store, config, schema, check; dialect, mysql*, sqlite*
//	a run            handler, entry, run, claim, plan; courier finds the message to blame
//	other ways in    do; effect, and gather, which lets effects share a transaction
//	a transaction    transact (tries again), transaction (one try), conn
//	a handler's Tx   tx, savepoint, direct, vet
//	buffered writes  buffer, flush, merge, foreign; shape reads the tables' definitions
//	parking          park, enqueue, queue, retry; parked and resolve are for people
//	conflicts        conflict; kept reads and writes their messages, and parked ones
//	retention        prune, sweep (when to prune), horizon, recorded
//	speed            pace (how long a run is), climb (how many at once), room (connections left)
