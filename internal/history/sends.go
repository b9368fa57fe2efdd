package history

import (
	"cmp"
	"fmt"
	"unique"
)

// send is all that the history says about one value.
type send struct {
	value, order       string
	client, topic, key unique.Handle[string]
	relayed            bool
	txn                *txn
	result             Kind // Ack, Fail, Doubt or none

	sent, answered step
	read           step // the first time, by any consumer
	// seen is where it was first acknowledged, read or stored, and stored its first
	// place in the final log.
	seen, stored sighting
}

type sighting struct {
	log    *log
	offset int64
	at     step
}

func (s sighting) place() place { return place{s.log.partition, s.offset} }

type txn struct {
	name            string
	outcome         Kind // Commit, Abort or none
	prepared, ended step
	present, absent *send // one of its sends that is in the final log, and one that is not
}

func (t *txn) aborted() bool { return t.outcome == Abort || t.prepared == 0 }

// forbidden says why nobody may read s, if so.
func (s *send) forbidden() string {
	switch {
	case s.result == Fail:
		return "its send was reported as surely not stored"
	case s.txn != nil && s.txn.aborted():
		return fmt.Sprintf("its transaction %q did not commit", s.txn.name)
	}
	return ""
}

func (s *send) promised() bool {
	if s.txn != nil {
		return s.txn.outcome == Commit && s.result != Fail
	}
	return s.result == Ack
}

// story lists the events that decided the fate of s, and more.
func (s *send) story(more ...step) []step {
	if s.txn != nil {
		more = append(more, s.txn.prepared, s.txn.ended)
	}
	return append(more, s.sent, s.answered)
}

func (c *checker) learnSend(at step, e Event) {
	if earlier := c.byValue[e.Value]; earlier != nil {
		c.add(Malformed, fmt.Sprintf("two sends have the value %q", e.Value), earlier.sent, at)
		return
	}
	s := &send{
		value: e.Value, order: cmp.Or(e.Order, e.Value), relayed: e.Relayed, sent: at,
		client: unique.Make(e.Client), topic: unique.Make(e.Topic), key: unique.Make(e.Key),
	}
	if e.Txn != "" {
		s.txn = obtain(c.txns, e.Txn)
		s.txn.name = e.Txn
	}
	c.byValue[e.Value] = s
	c.sends = append(c.sends, s)
}

func (c *checker) learnResult(at step, e Event) {
	s := c.byValue[e.Value]
	switch {
	case s == nil:
		c.add(Malformed, fmt.Sprintf("%q has a result before any send", e.Value), at)
	case s.result == Ack || s.result == Fail:
		c.add(Malformed, fmt.Sprintf("%q has a second result", e.Value), s.story(at)...)
	default:
		s.result, s.answered = e.Kind, at
		if e.Kind == Ack && e.Topic != "" && e.Offset >= 0 {
			c.sight(at, e)
		}
	}
}

func (c *checker) learnTxn(at step, e Event) {
	t := obtain(c.txns, e.Txn)
	switch {
	case t.outcome != "":
		c.add(Malformed, fmt.Sprintf("transaction %q goes on after its end", e.Txn), t.ended, at)
	case e.Kind == Prepare:
		t.prepared = at
	case e.Kind == Commit && t.prepared == 0:
		c.add(Malformed, fmt.Sprintf("transaction %q commits without a prepare", e.Txn), at)
	default:
		t.outcome, t.ended = e.Kind, at
	}
}

// checkSends holds the final log against what producers and consumers were told.
func (c *checker) checkSends() {
	for _, s := range c.sends {
		stored := s.stored.at != 0
		switch why := s.forbidden(); {
		case why != "" && (stored || s.read != 0):
			c.add(AbortedRead, fmt.Sprintf("%q was read, though %s", s.value, why), s.story(s.read, s.stored.at)...)
		case !stored && s.promised():
			c.add(LostWrite, fmt.Sprintf("%q was acknowledged, but is not in the final log", s.value), s.story(s.read)...)
		case !stored && s.read != 0:
			c.add(LostWrite, fmt.Sprintf("%q was read, but is not in the final log", s.value), s.story(s.read)...)
		}
		t := s.txn
		if t == nil || s.result == Fail || t.present != nil && t.absent != nil {
			continue
		}
		if stored {
			t.present = s
		} else {
			t.absent = s
		}
		if t.present != nil && t.absent != nil {
			c.add(TornTransaction, fmt.Sprintf("of transaction %q, the final log has %q but not %q", t.name, t.present.value, t.absent.value),
				t.absent.story(t.present.sent, t.present.stored.at)...)
		}
	}
}

// checkSendOrder demands that a client's sends to a partition are stored as they
// were queued. Only a send that was reported in doubt may be passed, by those
// that were queued after the report.
func (c *checker) checkSendOrder() {
	type stream struct {
		client, key unique.Handle[string]
		log         *log
	}
	type front struct {
		sure    *send // of the earlier sends not in doubt, the one stored last
		doubted *send // of those in doubt, the one stored last
	}
	fronts := map[stream]*front{}
	for _, s := range c.sends {
		if s.stored.at == 0 {
			continue
		}
		id := stream{client: s.client, log: s.stored.log}
		if s.relayed {
			id.key = s.key
		}
		f := obtain(fronts, id)
		if f.doubted != nil && f.doubted.answered < s.sent {
			f.doubted = nil
		}
		for _, earlier := range []*send{f.sure, f.doubted} {
			if earlier != nil && earlier.stored.offset > s.stored.offset {
				c.add(ReorderedSend, fmt.Sprintf("%q was sent before %q, but is stored after it", earlier.value, s.value),
					earlier.story(earlier.stored.at, s.sent, s.stored.at)...)
				break
			}
		}
		last := &f.sure
		if s.result == Doubt {
			last = &f.doubted
		}
		if *last == nil || (*last).stored.offset < s.stored.offset {
			*last = s
		}
	}
}
