package server

import (
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/intake"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/txn"
	"github.com/onceward/onceward/internal/record"
)

// enrolment is the coordinator's one answer for several partitions of a request.
type enrolment struct {
	producer txn.Producer
	// terms are from before it was asked.
	terms map[controller.PartitionID]replica.Terms
	err   error
}

func producerOf(stamp record.Stamp) txn.Producer {
	return txn.Producer{ID: stamp.ProducerID, Epoch: stamp.Epoch}
}

// enrollTogether asks once for all the batches of a request that need to, since each answer
// takes a replicated write. It leaves out those of another producer than the first.
func (l *lookup) enrollTogether(req *kmsg.ProduceRequest, checker *intake.Request) enrolment {
	e := enrolment{terms: map[controller.PartitionID]replica.Terms{}}
	var ids []controller.PartitionID
	for _, topic := range req.Topics {
		for _, part := range topic.Partitions {
			p, batch, err := l.admit(req, checker, topic.Topic, part)
			if err != nil || !batch.Transactional() || batch.Stamp().ProducerID < 0 || len(ids) > 0 && producerOf(batch.Stamp()) != e.producer {
				continue
			}
			if terms, needed, _ := needsEnrolment(p, batch.Stamp()); needed { // enrollBatch meets any error again
				id := controller.PartitionID{Topic: l.view.Topics[topic.Topic].ID, Index: part.Partition}
				e.producer, e.terms[id], ids = producerOf(batch.Stamp()), terms, append(ids, id)
			}
		}
	}
	if len(ids) < 2 {
		return enrolment{}
	}
	if e.err = l.enrollFor(req, e.producer, ids); errors.Is(e.err, kafka.InvalidTransactionState) {
		return enrolment{} // which may hold for only some of them
	}
	return e
}

// enrollBatch makes sure that a marker will follow the batch.
func (l *lookup) enrollBatch(req *kmsg.ProduceRequest, done *enrolment, p *replica.Partition, id controller.PartitionID, stamp record.Stamp) (replica.Terms, error) {
	if terms, ok := done.terms[id]; ok && done.producer == producerOf(stamp) {
		return terms, done.err
	}
	terms, needed, err := needsEnrolment(p, stamp)
	if needed {
		err = l.enrollFor(req, producerOf(stamp), []controller.PartitionID{id})
	}
	if errors.Is(err, kafka.InvalidTransactionState) && req.Version >= firstWithAbortable {
		err = errAbortable
	}
	return terms, err
}

// needsEnrolment is true only for a transaction's first batch in a partition.
func needsEnrolment(p *replica.Partition, stamp record.Stamp) (terms replica.Terms, needed bool, err error) {
	standing, terms, err := p.Standing(stamp.ProducerID)
	switch {
	case err != nil || standing.Open && standing.Epoch == stamp.Epoch:
		return terms, false, err
	case stamp.Epoch < standing.Epoch:
		return terms, false, kafka.InvalidProducerEpoch
	}
	return terms, true, nil
}

func (l *lookup) enrollFor(req *kmsg.ProduceRequest, producer txn.Producer, ids []controller.PartitionID) error {
	return l.enroll(l.ctx, txn.Enrolment{
		ID: text(req.TransactionID), Producer: producer, Partitions: ids, Mode: writeMode(req.Version, implicitProduce),
	}, kafka.NotEnoughReplicas)
}
