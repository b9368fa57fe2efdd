// Package onceward is a toolkit with which a service handles each Kafka message
// exactly once. Its parts are the packages producer, consumer, dedup/sqldedup
// and broker.
package onceward
