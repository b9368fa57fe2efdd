// Package history records what concurrent clients of a Kafka cluster did and
// saw, and checks that record for anomalies. It uses the standard library
// alone, so that no fault of the code under test can hide itself here.
//
// A history is one sequence of events. Record an intention (Send, Prepare,
// Handle) before acting on it, and an observation after making it. The sequence
// then agrees with cause and effect, without a clock, wherever a client is killed.
package history

import (
	"fmt"
	"strings"
	"time"
)

// Kind is what an Event tells. Each names the fields that it uses.
type Kind string

// What producers record.
const (
	// Send (Client, Topic, Key, Value; Order, Txn, Relayed) precedes the call. A
	// Client queues its sends in the order of these events. One that gets no
	// result may be stored or not.
	Send Kind = "send"
	// Ack (Value) says that the send is stored, subject to its transaction. If the
	// place is known it has Topic, Partition and Offset.
	Ack Kind = "ack"
	// Fail (Value) says that the send is not stored and never will be.
	Fail Kind = "fail"
	// Doubt (Value) says that the send may be stored, now or later.
	Doubt Kind = "doubt"

	// Prepare (Txn) precedes the request to commit. A transaction without it is
	// aborted. One with neither Commit nor Abort after it may end either way.
	Prepare Kind = "prepare"
	// Commit (Txn) says that the transaction is committed.
	Commit Kind = "commit"
	// Abort (Txn) says that it never will be.
	Abort Kind = "abort"
)

// What consumers record. They read committed messages, from the start of the log.
const (
	// Assign (Client, Group, Topic, Partition) begins an ownership of a partition.
	Assign Kind = "assign"
	// Poll (Client, Group, Topic, Partition, Offset, Value; ByKey) is the first
	// delivery of a message within an ownership. Leave retries out.
	Poll Kind = "poll"
	// Handle (Client, Group, Topic, Partition, Offset, Value) says that the work
	// on a message is done. It precedes the commit, and may come in any order.
	Handle Kind = "handle"
	// Position (Client, Group, Topic, Partition, Offset) is the group's committed
	// offset, or -1, as told to a Client that asks one question at a time.
	Position Kind = "position"
)

// What is read back once the faults are healed and all work has ended.
const (
	// Stored (Topic, Partition, Offset, Value) is a committed message of the final
	// log. Give all of them, each partition's in rising order.
	Stored Kind = "stored"
	// Effect (Group, and Order or Value) is an entry of the ledger called Group.
	// Give each key's in the order in which they were made.
	Effect Kind = "effect"
	// Replica (Client, Topic, Partition, Offset, Value) is what the node called
	// Client holds at an offset. Value is any digest of that record or batch.
	Replica Kind = "replica"
	// Watermark (Client, Topic, Partition, Offset) says that this node must hold
	// all below Offset. Its Replica events count only below that.
	Watermark Kind = "watermark"
)

// What must be true in the end. These take Group and Topic, and may come anywhere.
const (
	// ExpectReads demands a Poll or Handle by the group of each stored message.
	ExpectReads Kind = "expect-reads"
	// ExpectOrders demands of the ledger one Effect for each stored Order, in the
	// order in which those of a key first appear in the log.
	ExpectOrders Kind = "expect-orders"
	// ExpectValues demands the same for each stored Value, as of a transform.
	ExpectValues Kind = "expect-values"
)

// Remark (Note) is for the reader, as when a fault is injected. It is not checked.
const Remark Kind = "remark"

// Event is one step of a history.
type Event struct {
	Kind Kind `json:"kind"`
	// Client names one life of a producer or consumer: a restart gets a new name.
	Client    string `json:"client,omitempty"`
	Group     string `json:"group,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Partition int    `json:"partition,omitempty"`
	Offset    int64  `json:"offset,omitempty"`
	Key       string `json:"key,omitempty"`
	// Value names one send, and no other in the history.
	Value string `json:"value,omitempty"`
	// Order is the id that an application's resends share. Default: Value.
	Order string `json:"order,omitempty"`
	// Txn names one transaction, and no other in the history.
	Txn string `json:"txn,omitempty"`
	// Relayed marks a send through an outbox. It may be stored more than once, and
	// its first copy keeps order only with those of its key.
	Relayed bool `json:"relayed,omitempty"`
	// ByKey marks a poll that keeps order only with those of its key.
	ByKey bool   `json:"byKey,omitempty"`
	Note  string `json:"note,omitempty"`
	// At is set when the event is recorded. It is not checked.
	At time.Time `json:"at,omitzero"`
}

// String gives the event on one line.
func (e Event) String() string {
	var b strings.Builder
	if !e.At.IsZero() {
		b.WriteString(e.At.Format("15:04:05.000000 "))
	}
	b.WriteString(string(e.Kind))
	switch {
	case e.Kind == Assign:
		fmt.Fprintf(&b, " %v", e.partition())
	case e.Kind == Send || e.Kind == ExpectReads || e.Kind == ExpectOrders || e.Kind == ExpectValues:
		fmt.Fprintf(&b, " %q", e.Topic)
	case e.Topic != "":
		fmt.Fprintf(&b, " %v", e.place())
	}
	for _, field := range [][2]string{
		{"client", e.Client}, {"group", e.Group}, {"key", e.Key}, {"value", e.Value}, {"order", e.Order}, {"txn", e.Txn}, {"note", e.Note},
	} {
		if field[1] != "" {
			fmt.Fprintf(&b, " %s=%.200q", field[0], field[1])
		}
	}
	return b.String()
}

type partition struct {
	topic  string
	number int
}

func (p partition) String() string { return fmt.Sprintf("%q/%d", p.topic, p.number) }

type place struct {
	partition
	offset int64
}

func (p place) String() string { return fmt.Sprintf("%v@%d", p.partition, p.offset) }

func (e Event) partition() partition { return partition{e.Topic, e.Partition} }
func (e Event) place() place         { return place{e.partition(), e.Offset} }
