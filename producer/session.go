package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// protocol is the way in which a cluster runs transactions.
type protocol uint8

const (
	// explicit: the client enrols partitions, and an epoch lasts until it asks for another.
	explicit protocol = iota
	// implicit: a write enrols its partition, and each transaction has an epoch of its own (KIP-890).
	implicit
)

// speak returns req in a version that means this protocol to a broker.
func (pr protocol) speak(req kmsg.Request) kmsg.Request {
	switch {
	case pr == explicit:
		return req
	case req.Key() == kmsg.Produce.Int16():
		return wire.Pin(req, 12)
	default: // EndTxn and TxnOffsetCommit
		return wire.Pin(req, 5)
	}
}

// session is a producer's hold on its transactional id, from one transaction
// to the next. It belongs to whoever has the turn.
type session struct {
	turn        chan struct{}
	id          string
	timeout     int32 // in milliseconds
	coordinator coordinator
	group       coordinator // of the group whose offsets were last committed

	protocol protocol
	identity identity
	open     bool // the coordinator may have a transaction of ours
	spent    bool // delayed requests may bear this epoch, so the next transaction needs another
	fenced   bool
}

func newSession(p *Producer) *session {
	id := p.config.TransactionalID
	return &session{
		turn:        make(chan struct{}, 1),
		id:          id,
		timeout:     int32(p.config.TransactionTimeout.Milliseconds()),
		coordinator: coordinator{p: p, find: p.cluster.TransactionCoordinator, key: id},
		group:       coordinator{p: p, find: p.cluster.Coordinator},
		identity:    noIdentity,
		spent:       true,
	}
}

// prepare makes the session ready for a transaction.
func (s *session) prepare(ctx context.Context) error {
	if err := s.abort(ctx); err != nil || !s.spent {
		return err
	}
	if s.identity == noIdentity {
		if err := s.coordinator.persist(ctx, "learn the transaction protocol", s.learnProtocol); err != nil {
			return err
		}
	}
	// Naming the old identity keeps us from taking the id back from a successor (KIP-360).
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &s.id, s.timeout
	if s.identity != noIdentity {
		req.ProducerID, req.ProducerEpoch = s.identity.id, s.identity.epoch
	}
	return s.heed(s.coordinator.persist(ctx, "get a producer epoch", func(ctx context.Context, broker kmsg.Requestor) error {
		next, err := initIdentity(ctx, broker, req)
		if err == nil {
			s.identity, s.spent = next, false
		}
		return err
	}))
}

func (s *session) learnProtocol(ctx context.Context, broker kmsg.Requestor) error {
	req := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "onceward", ClientSoftwareVersion: "1"}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	}) {
		s.protocol = implicit
	}
	return wire.Error(resp.ErrorCode)
}

// heed makes the coordinator's word that we are fenced final. Asking on would
// do harm: Kafka aborts a successor's open transaction for an InitProducerId
// of any epoch.
func (s *session) heed(err error) error {
	if errors.Is(err, kafka.ProducerFenced) {
		s.fenced = true
		return fmt.Errorf("%w: %w", ErrFenced, err)
	}
	return err
}

// enrol adds partitions to the transaction under the explicit protocol.
func (s *session) enrol(ctx context.Context, parts []*partition) error {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: s.id, ProducerID: s.identity.id, ProducerEpoch: s.identity.epoch}
	byTopic := map[string][]int32{}
	for _, part := range parts {
		byTopic[part.topic.name] = append(byTopic[part.topic.name], part.index)
	}
	for name, numbers := range byTopic {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: name, Partitions: numbers})
	}
	return s.coordinator.persist(ctx, "add partitions to the transaction", func(ctx context.Context, broker kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		answers := tally{missing: len(parts)}
		for _, t := range resp.Topics {
			for _, answer := range t.Partitions {
				answers.add(t.Topic, answer.Partition, answer.ErrorCode)
			}
		}
		return answers.result()
	})
}

// commit returns nil once the coordinator has replicated the decision. Its
// error wraps ErrOutcomeUnknown unless the transaction can no longer commit.
func (s *session) commit(ctx context.Context) error {
	doubt := false
	err := s.heed(s.coordinator.persist(ctx, "commit", func(ctx context.Context, broker kmsg.Requestor) error {
		err := s.end(ctx, broker, true)
		doubt = doubt || err != nil && !surelyUndecided(err)
		return err
	}))
	switch {
	case err == nil:
		// An attempt that went astray could yet commit half of the next transaction.
		s.spent = doubt && s.protocol == explicit
	case endedOtherwise(err):
		return fmt.Errorf("the coordinator has aborted it, for its age or for a successor: %w", err)
	case doubt:
		return outcomeUnknown(err)
	}
	return err
}

// abort ends the transaction that may be open.
func (s *session) abort(ctx context.Context) error {
	if s.fenced {
		return ErrFenced
	}
	if !s.open {
		return nil
	}
	s.spent = true
	err := s.heed(s.coordinator.persist(ctx, "abort", func(ctx context.Context, broker kmsg.Requestor) error {
		return s.end(ctx, broker, false)
	}))
	if endedOtherwise(err) || errors.Is(err, kafka.InvalidProducerIDMapping) {
		s.open = false // it never began, it is over, or the id has expired
		return nil
	}
	return err
}

func (s *session) end(ctx context.Context, broker kmsg.Requestor, commit bool) error {
	req := &kmsg.EndTxnRequest{TransactionalID: s.id, ProducerID: s.identity.id, ProducerEpoch: s.identity.epoch, Commit: commit}
	answer, err := broker.Request(ctx, s.protocol.speak(req))
	if err != nil {
		return err
	}
	resp := answer.(*kmsg.EndTxnResponse)
	if err := wire.Error(resp.ErrorCode); err != nil {
		return err
	}
	if s.protocol == implicit {
		next, err := newIdentity(resp.ProducerID, resp.ProducerEpoch)
		if err != nil {
			return err
		}
		s.identity, s.spent = next, false
	}
	s.open = false
	return nil
}

// endedOtherwise reports whether EndTxn failed because the transaction of this
// very epoch is not open, and did not end in the way that was asked.
func endedOtherwise(err error) bool {
	return errors.Is(err, kafka.InvalidTransactionState) || errors.Is(err, kafka.InvalidProducerEpoch)
}

// surelyUndecided reports whether an EndTxn that ended in err decided nothing.
// NotCoordinatorForGroup is not among these: it can follow the write.
func surelyUndecided(err error) bool {
	code, _ := errors.AsType[kafka.Error](err)
	switch code {
	case errBusy, kafka.GroupLoadInProgress, kafka.ProducerFenced, kafka.InvalidProducerIDMapping, kafka.TransactionalIDAuthorizationFailed:
		return true
	default:
		return endedOtherwise(err) || errors.Is(err, wire.ErrNotSent)
	}
}

// tally picks, from a coordinator's answers for many partitions, the error that
// decides what to do next.
type tally struct {
	missing int
	worst   error
	rank    int
}

func (t *tally) add(topic string, index int32, code int16) {
	t.missing--
	err := wire.Error(code)
	if err == nil {
		return
	}
	rank := 3
	if errors.Is(err, errNotAttempted) {
		rank = 1
	} else if wire.Retriable(err) {
		rank = 2
	}
	if rank > t.rank {
		t.rank, t.worst = rank, fmt.Errorf("topic %q, partition %d: %w", topic, index, err)
	}
}

func (t *tally) result() error {
	if t.worst == nil && t.missing > 0 {
		return errNoAnswer
	}
	return t.worst
}
