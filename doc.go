// Package onceward is a toolkit with which a service handles each Kafka message
// exactly once. It holds no code itself. Its parts are:
//
//   - producer, which stores each message once however often it retries, and
//     producer/outbox, which sends from the caller's database transaction;
//   - consumer, which commits each message after its handler;
//   - dedup/sqldedup and dedup/redisdedup, which stop resends and redeliveries;
//   - broker, a replicated broker that speaks Kafka's protocol;
//   - dedup/deduptest and broker/brokertest, for tests with crashes and faults.
//
// # Compatibility
//
// A program that follows one release's documentation works with the next, unless
// CHANGELOG.md gives an upgrade step. What a release has stored, in broker files,
// tables or Redis keys, opens whole in every later one.
//
// Structs may gain fields, so name the fields in literals. Sets of constants may
// gain members, and a constant that starts with Max may rise. Match errors with
// errors.Is and errors.As, since their text may change. The types of kafka-go,
// go-redis v9 and OpenTelemetry that appear in signatures are part of the API.
package onceward
