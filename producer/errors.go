package producer

import (
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/wire"
)

var (
	// ErrOutcomeUnknown means that the message may be stored, or the transaction
	// committed, now or later. Any error that does not wrap it means that it is not.
	// It is not dedup.ErrOutcomeUnknown, which speaks of a store's commit.
	ErrOutcomeUnknown = errors.New("the message may be stored: send it again with the same id")

	// ErrEarlierFailed means that the message was queued behind one that
	// failed, and was not sent on, as that would have broken their order.
	ErrEarlierFailed = errors.New("an earlier message failed")

	// ErrClosed means that Close was called before the message had a result.
	ErrClosed = errors.New("the producer is closed")

	// ErrFenced means that the coordinator has taken the transactional id from
	// this Producer, as it does when another starts to use it. Every later
	// Transact fails too. Close the Producer; a new one would fence the other.
	ErrFenced = errors.New("the producer is fenced: another has taken its transactional id")

	// ErrTransactionTimeout means that a transaction was aborted because it
	// outlasted Config.TransactionTimeout. The next one may work.
	ErrTransactionTimeout = errors.New("the transaction timed out")

	errPanicked       = errors.New("the transaction's function panicked")
	errTxReturned     = errors.New("a message was sent after its function had returned")
	errOutsideOfTx    = errors.New("a Producer with Config.TransactionalID sends only through the Tx that Transact gives")
	errTopicDeleted   = fmt.Errorf("the topic was deleted: %w", kafka.UnknownTopicOrPartition)
	errTopicRecreated = fmt.Errorf("the topic was deleted and created again: %w", kafka.UnknownTopicOrPartition)
)

const (
	// errBusy means that the coordinator is still ending the transaction before.
	errBusy = kafka.ConcurrentTransactions
	// errNotAttempted means that another partition of the request was refused.
	// kafka-go has another name for the code.
	errNotAttempted = kafka.Error(55)
)

func outcomeUnknown(cause error) error { return fmt.Errorf("%w; %w", cause, ErrOutcomeUnknown) }

// behind names the earlier failure without wrapping it: whether that message's
// outcome is known says nothing of this one's.
func behind(earlier error) error { return fmt.Errorf("%w (%s)", ErrEarlierFailed, earlier.Error()) }

// surelyRefused reports whether an attempt that ended in err left nothing in
// the log. NotLeaderForPartition and UnknownTopicOrPartition are not among
// these: a leader that is deposed after the append answers with them too.
func surelyRefused(err error) bool {
	code, _ := errors.AsType[kafka.Error](err)
	switch code {
	case kafka.NotEnoughReplicas, kafka.MessageSizeTooLarge, kafka.RecordListTooLarge,
		kafka.InvalidMessage, kafka.InvalidRecord, kafka.InvalidTimestamp, kafka.InvalidTopic,
		kafka.InvalidRequiredAcks, kafka.UnsupportedForMessageFormat, kafka.UnsupportedCompressionType,
		kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed:
		return true
	default:
		return outOfSequence(err) || errors.Is(err, wire.ErrNotSent)
	}
}

// outOfSequence reports whether the broker expected another stamp.
func outOfSequence(err error) bool {
	code, _ := errors.AsType[kafka.Error](err)
	return code == kafka.OutOfOrderSequenceNumber || code == kafka.UnknownProducerId || code == kafka.InvalidProducerEpoch
}
