package replica

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// alone returns a partition that has one replica.
func alone(t *testing.T) *Partition {
	set, err := Open(Config{Self: 1, FS: disk.Dir(t.TempDir()), NoSync: true, Logger: slog.Default()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	one := []int32{1}
	set.Apply(&controller.Image{Topics: map[string]*controller.Topic{"orders": {Name: "orders", Partitions: []controller.Partition{{Replicas: one, ISR: one, Leader: 1}}}}}, false)
	return set.Partition(controller.PartitionID{})
}

func inTransaction(sequence int32) record.Batch {
	var builder record.Builder
	builder.Add(&record.Record{})
	b := builder.Finish(record.NoStamp())
	b.SealTransactional(record.Stamp{ProducerID: 1, Sequence: sequence})
	return b
}

func TestDelayedMarkersAndWritesCannotMixTwoTransactions(t *testing.T) {
	p := alone(t)
	expect := func(want error) func(*Receipt, error) {
		return func(_ *Receipt, err error) {
			t.Helper()
			if !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
	}
	_, before, _ := p.Standing(1)
	first := Ending{Marker: record.Marker{CoordinatorEpoch: 5}, ProducerID: 1, Decision: 10}
	expect(nil)(p.Append(inTransaction(0), before))
	expect(nil)(p.Mark(first, 0))
	expect(kafka.NotEnoughReplicas)(p.Append(inTransaction(1), before))

	first.CoordinatorEpoch++
	expect(nil)(p.Mark(first, 0))

	_, after, _ := p.Standing(1)
	expect(nil)(p.Append(inTransaction(1), after))
	expect(nil)(p.Mark(first, 0))
	expect(kafka.TransactionCoordinatorFenced)(p.Mark(Ending{Marker: record.Marker{CoordinatorEpoch: 5}, ProducerID: 1, Decision: 11}, 0))
	if standing, _, _ := p.Standing(1); !standing.Open {
		t.Error("the second transaction was ended")
	}
}
