// Package producer writes messages to Kafka topics, each once and in order.
//
// A Producer is always idempotent and always waits for every in-sync replica.
// It retries what it has queued until that is stored, through lost replies and
// changes of leader. An error either wraps ErrOutcomeUnknown or means that the
// message is not stored and never will be.
//
// Sequence numbers stop only the copies that the Producer's own retries make.
// Give each message an id with WithID, so that a store at the consuming end
// can stop the copies that your program makes when it sends again.
//
// Transact makes messages on many partitions, and a consumer's offsets, take
// effect together or not at all.
package producer

// A message's way through this package:
//
//  1. send.go checks it, finds its topic (lookup.go) and partition (place.go), takes
//     room in the buffer (room.go), and adds it to the partition's open batch.
//  2. The partition's lane (lane.go) decides when a batch is sent, with which
//     sequence number, and what follows its answer.
//  3. A link (link.go) carries the batches of all partitions that one broker leads.
//  4. report.go gives each message its result, and runs the callbacks.
//
// refresh.go finds new leaders, and watch.go looks after partitions that stand
// still. A transaction (transact.go) has a goroutine (drive.go) that speaks to the
// coordinators through the session (session.go).
