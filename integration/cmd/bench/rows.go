package main

import "context"

// row is one comparison.
type row struct {
	name, peer string
	// target is the least ratio that we aim for.
	target float64
	// units names the figures that a run returns. The peer is tuned for the first.
	units       []string
	lowerBetter bool
	usesMySQL   bool
	// prepare starts servers and loads data. The rig undoes that after the row.
	prepare func(context.Context, *rig) (contest, error)
}

func rows() []row {
	const workers = "franz-go, key-hashed workers, a transaction with a dedup insert per message"
	messages, perCPU, records := []string{"messages/s"}, []string{"records/CPU s"}, []string{"records/s"}
	return []row{
		{name: "orders-buffered", peer: workers, target: 10, units: messages, usesMySQL: true, prepare: ordersBuffered},
		{name: "orders-plain", peer: workers, target: 3, units: messages, usesMySQL: true, prepare: ordersPlain},
		{name: "orders-slow", peer: workers, target: 1, units: messages, usesMySQL: true, prepare: ordersSlow},
		{name: "orders-hot-key", peer: workers, target: 3, units: messages, usesMySQL: true, prepare: ordersHotKey},
		{name: "dedup-cost", peer: "the same consumer and statements with no dedup", target: 0.8, units: messages, usesMySQL: true, prepare: dedupCost},
		{name: "redis", peer: "franz-go, key-hashed workers, redsync and a marker", target: 3, units: messages, prepare: redisGuard},
		{name: "outbox", peer: "polling with SKIP LOCKED and a kafka-go Writer", target: 2, units: []string{"rows/s"}, usesMySQL: true, prepare: outboxRelay},
		{name: "produce", peer: "franz-go, idempotent", target: 2, units: perCPU, prepare: produce},
		{name: "consume", peer: "franz-go in a group, reading committed", target: 1.5, units: perCPU, prepare: consume},
		{name: "send-latency", peer: "franz-go without linger", target: 1, units: []string{"µs p50", "µs p99"}, lowerBetter: true, prepare: sendLatency},
		{name: "broker", peer: "Apache Kafka 4, warmed up", target: 2, units: records, prepare: brokerNoSync},
		{name: "broker-sync", peer: "Apache Kafka 4 with flush.messages=1", target: 2, units: records, prepare: brokerSync},
		{name: "broker-start", peer: "Apache Kafka 4", target: 50, units: []string{"ms"}, lowerBetter: true, prepare: brokerStart},
		{name: "broker-memory", peer: "Apache Kafka 4 with a 256 MB heap each", target: 8, units: []string{"MiB"}, lowerBetter: true, prepare: brokerMemory},
	}
}

// advantage is above 1 if the figure a is better than b.
func (r row) advantage(a, b float64) float64 {
	if r.lowerBetter {
		return b / a
	}
	return a / b
}
