package wide

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
)

// BenchmarkParking takes n messages through parking. The first of each key fails for good. Once they
// all wait, 1,000 messages of other keys flow by. Then the list is read, every other blocker is
// discarded and the rest retried, and the queues drain.
func BenchmarkParking(b *testing.B) {
	for _, shape := range []struct {
		name            string
		n, size, perKey int
	}{
		{"OneKey", 1000, small, 0}, {"ManyKeys", 100, small, 2}, {"Large", 20, large, 0},
	} {
		b.Run(shape.name, func(b *testing.B) {
			eachDatabase(b, func(b *testing.B, d database) {
				tenfold(b, shape.n, func(b *testing.B, n int) {
					l := load{topic: "orders", n: n, size: shape.size, keys: 1}
					if shape.perKey > 0 {
						l.keys = n / shape.perKey
					}
					parkAndDrain(b, d, l)
				})
			})
		})
	}
}

func parkAndDrain(b *testing.B, d database, l load) {
	const flowing = 1000
	c, s := newCluster(b, setup{}), newShop(b, d)
	c.fill(b, l, 8)
	failing := s.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
		for _, m := range fresh {
			if i, _ := strconv.Atoi(m.ID()); i < l.keys {
				return consumer.Permanent(errors.New("no such customer"))
			}
		}
		return placeOrders(ctx, tx, fresh)
	})
	p, kept := c.producer(b, producer.Config{}), flowing+l.n-l.keys/2
	measure(b, l.n, func() {
		step(b, "park", func() { s.run(b, c, failing, 0, l.n) })
		for i := range flowing {
			must.Succeed(b, p.SendAsync(b.Context(), load{topic: l.topic, size: small}.message(l.n+i), nil))
		}
		must.Succeed(b, p.Flush(b.Context()))
		step(b, "flow", func() { s.run(b, c, failing, flowing, l.n) })
		var blockers []int64
		step(b, "list", func() { blockers = s.blockers(b, l) })
		step(b, "release", func() {
			for i, seq := range blockers {
				if i%2 == 0 {
					must.Succeed(b, s.Retry(b.Context(), seq))
				} else {
					must.Succeed(b, s.Discard(b.Context(), seq))
				}
			}
		})
		step(b, "drain", func() { s.run(b, c, s.BatchHandler(placeOrders), kept, l.n) })
	})
	s.wantOrders(b, kept)
}

// blockers fails unless all of the load is parked.
func (s *shop) blockers(b *testing.B, l load) (seqs []int64) {
	b.Helper()
	listed := 0
	for p, err := range s.Parked(b.Context()) {
		must.Succeed(b, err)
		if listed++; p.Blocker {
			seqs = append(seqs, p.Seq)
		}
	}
	waiting, err := s.Waiting(b.Context())
	must.Succeed(b, err)
	if listed != l.n || len(seqs) != l.keys || waiting.Messages != int64(l.n) {
		b.Fatalf("%d messages of %d keys are listed and %+v wait, want %d of %d", listed, len(seqs), waiting, l.n, l.keys)
	}
	return seqs
}
