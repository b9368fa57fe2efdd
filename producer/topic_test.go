package producer_test

import (
	"math"
	"testing"
	"testing/synctest"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

func TestDeletedTopicFailsItsMessagesUntilItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 1)
		p := m.producer(producer.Config{})
		left := async(t.Context(), t, p, message("k", "left"))
		attempt := m.expect("left")
		queued := async(t.Context(), t, p, message("k", "queued"))
		m.change(func() { m.denials = math.MaxInt })
		for attempt.answer <- kafka.UnknownTopicOrPartition; left != nil; {
			select {
			case retry := <-m.arrivals:
				retry.answer <- kafka.UnknownTopicOrPartition
			case err := <-left:
				unknown(t, err, kafka.UnknownTopicOrPartition)
				left = nil
			}
		}
		notStored(t, receive(t, queued), kafka.UnknownTopicOrPartition)
		notStored(t, p.Send(t.Context(), message("k", "refused")), kafka.UnknownTopicOrPartition)

		// Were it the same topic after all, an old stamp would pass for a duplicate.
		m.change(func() { m.denials = 0 })
		back := async(t.Context(), t, p, message("k", "back"))
		fresh := m.expect("back")
		if fresh.answer <- 0; fresh.stamp == attempt.stamp {
			t.Errorf("the stamp %+v was used again", fresh.stamp)
		}
		stored(t, back)
	})
}

func TestBrokerThatDeniesATopicForAMomentFailsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, p, attempt := blocked(t, producer.Config{})
		m.change(func() { m.denials = 3 })
		for range 4 {
			attempt.answer <- kafka.UnknownTopicOrPartition
			attempt = m.expect("first")
		}
		attempt.answer <- 0
		must(t, p.Flush(t.Context()))
		if m.denials != 0 {
			t.Errorf("%d denials did not happen", m.denials)
		}
	})
}

func TestMessageInDoubtGoesToTheTopicThatWasMadeAgain(t *testing.T) {
	m, p, attempt := blocked(t, producer.Config{})
	m.change(func() { m.topicID++ })
	attempt.answer <- kafka.NotLeaderForPartition
	for attempt = m.expect("first"); attempt.stamp.Epoch == 0; attempt = m.expect("first") {
		attempt.answer <- kafka.OutOfOrderSequenceNumber
	}
	attempt.answer <- 0
	must(t, p.Flush(t.Context()))
}
