package producer_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/producer"
)

func stored(t *testing.T, results ...<-chan error) {
	t.Helper()
	for i, result := range results {
		if err := receive(t, result); err != nil {
			t.Errorf("message %d: %v", i, err)
		}
	}
}

func notStored(t *testing.T, err, cause error) {
	t.Helper()
	if !errors.Is(err, cause) || errors.Is(err, producer.ErrOutcomeUnknown) {
		t.Errorf("got %v, want a sure failure by %v", err, cause)
	}
}

func unknown(t *testing.T, err, cause error) {
	t.Helper()
	if !errors.Is(err, cause) || !errors.Is(err, producer.ErrOutcomeUnknown) {
		t.Errorf("got %v, want an unknown outcome by %v", err, cause)
	}
}

// blocked returns a producer whose first batch is in flight, so that later
// messages gather behind it until the test answers.
func blocked(t *testing.T, config producer.Config) (*mock, *producer.Producer, arrival) {
	m := newMock(t, 1)
	p := m.producer(config)
	async(context.WithoutCancel(t.Context()), t, p, message("k", "first"))
	return m, p, m.expect("first")
}

func TestMessagesGatherWhileABatchIsInFlight(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	when := time.UnixMilli(1_700_000_000_000)
	buffer := []byte("a")
	results := make(chan kafka.Message, 2)
	for _, value := range []byte("ab") {
		buffer[0] = value
		msg := kafka.Message{Topic: topic, Partition: 9, Key: []byte("k"), Value: buffer, Time: when, WriterData: value}
		if err := p.SendAsync(t.Context(), msg, func(stored kafka.Message, _ error) { results <- stored }); err != nil {
			t.Fatal(err)
		}
	}
	first.answer <- 0
	m.expect("a b").answer <- 0
	receive(t, results)
	want := kafka.Message{Topic: topic, Offset: 101, Key: []byte("k"), Value: []byte("b"), Time: when, WriterData: byte('b')}
	if diff := cmp.Diff(want, receive(t, results)); diff != "" {
		t.Error(diff)
	}
}

func TestWhatCanBeRefusedIsRefusedBeforeItIsQueued(t *testing.T) {
	m := newMock(t, 1)
	p := m.producer(producer.Config{MaxBatchBytes: 128})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	notStored(t, p.Send(cancelled, message("k", "v")), context.Canceled)
	notStored(t, p.Send(t.Context(), kafka.Message{}), kafka.InvalidTopic)
	notStored(t, p.Send(t.Context(), kafka.Message{Topic: topic, Time: time.Unix(-1, 0)}), kafka.InvalidTimestamp)
	notStored(t, p.Send(t.Context(), producer.WithID(message("k", "v"), "")), kafka.InvalidRecord)
	largest := strings.Repeat("x", 128-record.HeaderSize-9)
	never := func(kafka.Message, error) { t.Error("a refused message had its callback") }
	notStored(t, p.SendAsync(t.Context(), message("k", largest+"x"), never), kafka.MessageSizeTooLarge)

	result := async(t.Context(), t, p, message("k", largest))
	m.expect(largest).answer <- 0
	stored(t, result)
}

func TestRefusedProducerIDFailsTheSendAndIsAskedForAgain(t *testing.T) {
	m := newMock(t, 1)
	m.accept = true
	p := m.producer(producer.Config{})
	m.change(func() { m.idError = kafka.ClusterAuthorizationFailed })
	notStored(t, p.Send(t.Context(), message("k", "v")), kafka.ClusterAuthorizationFailed)
	m.change(func() { m.idError = 0 })
	if err := p.Send(t.Context(), message("k", "v")); err != nil {
		t.Error(err)
	}
}

func TestCancelledMessageThatHasNotLeftIsWithdrawnWithThoseOfItsKey(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	before := async(t.Context(), t, p, message("k", "before"))
	withdrawn := async(ctx, t, p, message("k", "withdrawn"))
	other := async(t.Context(), t, p, message("other", "other"))
	follower := async(t.Context(), t, p, message("k", "follower"))
	cancel()
	notStored(t, receive(t, withdrawn), context.Canceled)
	notStored(t, receive(t, follower), producer.ErrEarlierFailed)

	first.answer <- 0
	next := m.expect("before other")
	if next.answer <- 0; next.stamp.Sequence != 1 || next.stamp.Epoch != 0 {
		t.Errorf("the withdrawal disturbed the stamp: %+v", next.stamp)
	}
	stored(t, before, other)
}

func TestSendThatTimesOutBeforeLeavingIsNeverStored(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	notStored(t, p.Send(ctx, message("k", "withdrawn")), context.DeadlineExceeded)
	next := async(t.Context(), t, p, message("k", "next"))
	first.answer <- 0
	m.expect("next").answer <- 0
	stored(t, next)
}

func TestSendCancelledAfterLeavingIsUnknownAndStillRetried(t *testing.T) {
	m := newMock(t, 1)
	p := m.producer(producer.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	result := inBackground(func() error { return p.Send(ctx, message("k", "left")) })
	attempt := m.expect("left")
	cancel()
	unknown(t, receive(t, result), context.Canceled)

	next := async(t.Context(), t, p, message("k", "next"))
	attempt.answer <- errHangUp
	retry := m.expect("left")
	if retry.answer <- 0; retry.stamp != attempt.stamp {
		t.Errorf("the retry has stamp %+v, not %+v", retry.stamp, attempt.stamp)
	}
	m.expect("next").answer <- 0
	stored(t, next)
}

func TestCancellingInTheCallbackLeavesNoGap(t *testing.T) {
	m := newMock(t, 1)
	p := m.producer(producer.Config{})
	ctx, cancel := context.WithCancelCause(t.Context())
	late := make(chan error, 1)
	err := p.SendAsync(ctx, message("k", "doomed"), func(_ kafka.Message, err error) {
		// As if another goroutine had sent this before the failure was known.
		if err := p.SendAsync(ctx, message("k", "late"), func(_ kafka.Message, err error) { late <- err }); err != nil {
			t.Error(err)
		}
		cancel(err)
	})
	if err != nil {
		t.Fatal(err)
	}
	m.expect("doomed").answer <- kafka.Unknown
	notStored(t, receive(t, late), context.Canceled)
	unknown(t, p.Flush(t.Context()), kafka.Unknown)
}

func TestRefusalFailsThoseBehindAndTheProducerCarriesOn(t *testing.T) {
	m, p, first := blocked(t, producer.Config{})
	follower := async(t.Context(), t, p, message("other", "follower"))
	first.answer <- kafka.MessageSizeTooLarge
	notStored(t, receive(t, follower), producer.ErrEarlierFailed)
	err := p.Flush(t.Context())
	if notStored(t, err, kafka.MessageSizeTooLarge); !strings.HasPrefix(err.Error(), "2 of") || !strings.Contains(err.Error(), `"orders", partition 0`) {
		t.Errorf("Flush gave %v", err)
	}

	async(t.Context(), t, p, message("k", "fresh"))
	fresh := m.expect("fresh")
	if fresh.answer <- 0; fresh.stamp != (record.Stamp{ProducerID: first.stamp.ProducerID, Epoch: 1}) {
		t.Errorf("stamp after the failure: %+v", fresh.stamp)
	}
	if err := errors.Join(p.Flush(t.Context()), p.Close()); err != nil {
		t.Errorf("the failure was reported twice: %v", err)
	}
}

func TestSequenceErrorOnOnePartitionLeavesTheOthersAlone(t *testing.T) {
	m := newMock(t, 3)
	p := m.producer(producer.Config{})
	send := func(partition int, value string) <-chan error {
		return async(t.Context(), t, p, message(keyFor(partition, 3), value))
	}
	warm := send(2, "warm")
	m.expect("warm").answer <- 0
	unanswered := send(1, "unanswered")
	pending := m.expect("unanswered")

	confused := send(0, "confused")
	m.expect("confused").answer <- kafka.OutOfOrderSequenceNumber
	again := m.expect("confused")
	again.answer <- 0

	pending.answer <- errHangUp
	retry := m.expect("unanswered")
	retry.answer <- 0
	idle := send(2, "idle")
	woken := m.expect("idle")
	woken.answer <- 0

	stored(t, warm, unanswered, confused, idle)
	if again.stamp.Epoch != 1 || retry.stamp != pending.stamp || woken.stamp.Epoch != 0 || woken.stamp.Sequence != 1 {
		t.Errorf("stamps: after the error %+v; retried %+v as %+v; idle %+v", again.stamp, pending.stamp, retry.stamp, woken.stamp)
	}
}

func TestNewProducerIDWhenEpochsRunOut(t *testing.T) {
	m := newMock(t, 1)
	m.change(func() { m.idEpoch = math.MaxInt16 - 1 })
	result := async(t.Context(), t, m.producer(producer.Config{}), message("k", "v"))
	old := m.expect("v")
	m.change(func() { m.idEpoch = 0 })
	old.answer <- kafka.UnknownProducerId
	renewed := m.expect("v")
	if renewed.answer <- 0; renewed.stamp != (record.Stamp{ProducerID: old.stamp.ProducerID + 1}) {
		t.Errorf("%+v followed %+v", renewed.stamp, old.stamp)
	}
	stored(t, result)
}

func TestSilentLeaderIsLeftForItsSuccessor(t *testing.T) {
	m, p, first := blocked(t, producer.Config{RequestTimeout: time.Hour})
	m.change(func() { m.leaders[0] = 1 })
	retry := m.expect("first")
	if retry.answer <- 0; retry.stamp != first.stamp {
		t.Errorf("the retry has stamp %+v, not %+v", retry.stamp, first.stamp)
	}
	if err := p.Flush(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestSlowAttemptIsRepeated(t *testing.T) {
	m, _, first := blocked(t, producer.Config{RequestTimeout: 100 * time.Millisecond, CloseTimeout: 1})
	if retry := m.expect("first"); retry.stamp != first.stamp {
		t.Errorf("the retry has stamp %+v, not %+v", retry.stamp, first.stamp)
	}
}

func TestPartitionThatNoLongerExistsFailsItsMessages(t *testing.T) {
	m := newMock(t, 2)
	p := m.producer(producer.Config{})
	key := keyFor(1, 2)
	orphan := async(t.Context(), t, p, message(key, "orphan"))
	attempt := m.expect("orphan")
	m.change(func() { m.topicID, m.leaders = 2, m.leaders[:1] })
	attempt.answer <- kafka.UnknownTopicOrPartition
	unknown(t, receive(t, orphan), kafka.UnknownTopicOrPartition)

	async(t.Context(), t, p, message(key, "moved"))
	moved := m.expect("moved")
	if moved.answer <- 0; moved.partition != 0 {
		t.Errorf("it went to partition %d", moved.partition)
	}
}

func TestBatchIsCompressedOnlyIfThatMakesItSmaller(t *testing.T) {
	for _, codec := range []kafka.Compression{kafka.Gzip, kafka.Snappy, kafka.Lz4, kafka.Zstd} {
		m, p, first := blocked(t, producer.Config{Compression: codec})
		if plain := record.HeaderSize + 7 + len("k"+"first"); first.size != plain {
			t.Errorf("%v: a batch of %d bytes took %d", codec, plain, first.size)
		}
		first.answer <- 0
		for _, letter := range []string{"a", "b", "c"} {
			value := strings.Repeat(letter, 5000)
			result := async(t.Context(), t, p, message("k", value))
			m.expect(value).answer <- kafka.UnknownProducerId
			restamped := m.expect(value)
			if restamped.answer <- 0; restamped.size > 1000 {
				t.Errorf("%v: the batch took %d bytes", codec, restamped.size)
			}
			stored(t, result)
		}
	}
}
