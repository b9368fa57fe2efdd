package main

import "time"

// specVariable holds a spec as JSON. With it set, this program is one process of a run.
const specVariable = "ONCEWARD_TORTURE_PROCESS"

// role is what a process does. A consumer's also names its group and its ledger.
type role string

const (
	brokerRole role = "broker"

	sender     role = "sender"     // sends orders, and sends some again
	transactor role = "transactor" // sends orders in transactions, and aborts some
	checkout   role = "checkout"   // writes events to the outbox
	relay      role = "relay"

	billing  role = "billing"  // applies orders and events through the SQL store
	mailer   role = "mailer"   // applies them through the Redis guard
	auditor  role = "auditor"  // reads them with Fetch and Commit
	invoicer role = "invoicer" // transforms each order into an invoice

	straggler role = "straggler" // works through the backlog
)

const (
	ordersTopic   = "orders"
	eventsTopic   = "events"
	invoicesTopic = "invoices"
	// clicksTopic takes the soak's bulk, which retention removes.
	clicksTopic  = "clicks"
	backlogTopic = "backlog"

	nodes      = 3
	partitions = 3
	keys       = 40
)

// topics returns those that a role consumes.
func (r role) topics() []string {
	switch r {
	case billing, mailer, auditor:
		return []string{ordersTopic, eventsTopic}
	case invoicer:
		return []string{ordersTopic}
	case straggler:
		return []string{backlogTopic}
	}
	return nil
}

func (r role) produces() bool { return r == sender || r == transactor || r == checkout }
func (r role) usesSQL() bool  { return r == checkout || r == relay || r == billing }

// These are far below the defaults, so that faults of a few seconds outlast them.
const (
	nodeSession        = 1200 * time.Millisecond
	replicaLagTime     = 2 * time.Second
	memberSession      = 2500 * time.Millisecond
	drainTimeout       = 1500 * time.Millisecond
	requestTimeout     = 1500 * time.Millisecond
	transactionTimeout = 3 * time.Second
	lease              = 1500 * time.Millisecond
	segmentBytes       = 128 << 10
)

// spec tells a process all that it needs.
type spec struct {
	Role role
	Name string
	// Life counts the starts of the process with this name.
	Life int
	Seed uint64
	Dir  string

	// Brokers has the nodes' own addresses, and Routes the cable to each.
	Brokers, Routes []string
	Node            int
	Secret          string
	SegmentBytes    int64
	Stores          stores

	// Rate is in messages a second.
	Rate float64
	// Padding is how many bytes a sender adds to each order, and Clicks whether it
	// also fills that topic.
	Padding int
	Clicks  bool
	// Gauge is how often the process measures itself, if at all.
	Gauge time.Duration
}

// pulse is a line of JSON that a process prints several times a second.
type pulse struct {
	// Work counts what has succeeded since the last pulse.
	Work int64
	// Queued is how many of its messages wait in a producer.
	Queued int64   `json:",omitempty"`
	Gauges *gauges `json:",omitempty"`
}
