// Package outbox sends messages if and only if a database transaction commits.
//
// Enqueue writes them to a table in your own transaction. A Relay reads the
// committed rows, sends them and deletes them. After a crash a row may be sent
// again, always with the same id, which a store at the consuming end drops. The
// first copies of a key's messages reach its partition in the order in which
// their transactions committed.
package outbox

// Enqueue (enqueue.go) writes rows to the queue, the table onceward_outbox. A
// relay's words for the rest:
//
//   - Keys fall into buckets, which relays lease (share.go). A relay's tenancy keeps
//     its lease in the database (tenancy.go).
//   - Its loop (loop.go) takes one look (look.go) after another. A look does what is
//     due, which is mostly a round (round.go): the oldest rows of one snapshot.
//   - A round deals its rows out in pages (page.go) to one pass for each topic
//     (pass.go), which sends them. The remover then deletes them (remover.go).
//   - A topic's lane (lane.go) outlasts its passes, and decides which of its keys
//     wait after a failure. Many waiting rows move to the shelf (shelf.go).
//
// database.go and queue.go run the statements, in the dialect of mysql.go or sqlite.go.
