// Package consumer reads topics as a member of a Kafka consumer group, and
// commits each message only after it has been handled.
//
// [Consumer.Run] feeds a [Handler] from a pool of workers: different keys at
// once, one key in log order, with retries until a message succeeds or is parked.
// [Consumer.Fetch] and [Consumer.Commit] do the same by hand.
// [Consumer.Transform] turns messages into other messages, in transactions.
// [Scan] reads a topic once, without a group.
//
// No message is lost or skipped. One can come again, if a crash falls between its
// effect and its commit. A handler from a dedup store, such as sqldedup's, makes
// that harmless, and the effect happens exactly once.
package consumer

// A message's way through this package:
//
//  1. The group member (internal/group) tells the owner (owner.go) which partitions
//     are ours. Each becomes a claim (claim.go), which tracks what is finished.
//  2. A claim's feeder (feed.go) takes batches from the fetcher and offers them to
//     the supply (supply.go). Whoever needs messages next decodes some (decode.go)
//     into the claim's window.
//  3. A delivery hands them out: the inbox for Fetch (inbox.go), or the runner for
//     Run and Transform (runner.go), which keeps them in order.
//  4. One call of Run is a shift (shift.go). Its workers each take a run, which is
//     the messages for one call of the Handler, and make an attempt at it
//     (attempt.go). policy.go decides what follows a failure.
//  5. The member commits what the claims have finished, and flush.go waits for that.
//
// Consumer.mu guards all of these, and is released while the user's code runs.
// Handler.Pace is the exception.
