package history

import (
	"fmt"
	"iter"
)

// Check looks for anomalies. It goes through events up to three times, and keeps a
// few hundred bytes for each send. Topics must keep every record.
func Check(events iter.Seq[Event]) Report {
	c := checker{
		Report:     Report{Events: map[Kind]int{}, Anomalies: map[Class]int{}},
		byValue:    map[string]*send{},
		txns:       map[string]*txn{},
		logs:       map[partition]*log{},
		groups:     map[groupPartition]*progress{},
		readers:    map[reader]*readerState{},
		ledgers:    map[string]*ledger{},
		watermarks: map[partition][]watermark{},
		copies:     map[place]*copies{},
	}
	// The first pass learns how everything ended, and the second judges each
	// observation by that.
	for at, e := range numbered(events) {
		c.Events[e.Kind]++
		c.learn(at, e)
	}
	c.openLedgers()
	for at, e := range numbered(events) {
		c.judge(at, e)
	}
	c.checkSends()
	c.checkSendOrder()
	c.checkReads()
	c.checkLedgers()
	c.checkReplicas()
	c.quote(events)
	return c.Report
}

type checker struct {
	Report

	sends   []*send
	byValue map[string]*send
	txns    map[string]*txn

	logs     map[partition]*log
	logOrder []*log

	expectations []expectation
	groups       map[groupPartition]*progress
	readers      map[reader]*readerState
	ledgers      map[string]*ledger

	watermarks map[partition][]watermark
	copies     map[place]*copies
	copyOrder  []*copies
}

type expectation struct {
	kind         Kind
	group, topic string
}

func (c *checker) learn(at step, e Event) {
	switch e.Kind {
	case Send:
		c.learnSend(at, e)
	case Ack, Fail, Doubt:
		c.learnResult(at, e)
	case Prepare, Commit, Abort:
		c.learnTxn(at, e)
	case Stored:
		c.learnStored(at, e)
	case Watermark:
		c.learnWatermark(at, e)
	case ExpectReads, ExpectOrders, ExpectValues:
		c.expectations = append(c.expectations, expectation{e.Kind, e.Group, e.Topic})
	case Assign, Poll, Handle, Position, Effect, Replica, Remark:
	default:
		c.add(Malformed, fmt.Sprintf("%.100q is no kind of event", e.Kind), at)
	}
}

func (c *checker) judge(at step, e Event) {
	switch e.Kind {
	case Assign:
		c.reader(e).ownership++
	case Poll:
		c.judgePoll(at, e)
	case Handle:
		if i, ok := c.judgeRead(at, e); ok {
			c.progress(e.Group, e.partition()).handle(i)
		}
	case Position:
		c.judgePosition(at, e)
	case Effect:
		c.judgeEffect(at, e)
	case Replica:
		c.judgeReplica(at, e)
	}
}

// obtain returns the value at key, which it first makes if there is none.
func obtain[K comparable, V any](m map[K]*V, key K) *V {
	v := m[key]
	if v == nil {
		v = new(V)
		m[key] = v
	}
	return v
}
