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
