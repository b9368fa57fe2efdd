package scenario_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/producer"
)

// placementKeys mixes text with bytes of either sign, in every length modulo
// the four that murmur2 takes at a time. The first is empty, which is not nil.
func placementKeys(n int) []kafka.Message {
	random := rand.NewChaCha8([32]byte{})
	messages := make([]kafka.Message, n)
	for i := range messages {
		key := make([]byte, i%41)
		_, _ = random.Read(key) // which never fails
		switch i % 4 {
		case 1:
			key = fmt.Appendf(nil, "customer-%d", i)
		case 2:
			key = fmt.Appendf(nil, "顧客-é-%d", i)
		}
		messages[i] = kafka.Message{Key: key, Value: []byte(strconv.Itoa(i))}
	}
	return messages
}

func TestKeysLandWhereTheJavaProducerPutsThem(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) {
		// With a power of two, a wrong treatment of the hash's sign would not show.
		const partitions = 7
		topic := c.Topic(t, partitions)
		theirs := kafkatest.JavaProduce(t, c, topic, placementKeys(1000))

		p, err := producer.New(producer.Config{Brokers: c.Addrs()})
		if err != nil {
			t.Fatal(err)
		}
		alike := map[int]int{}
		for _, want := range theirs {
			err := p.SendAsync(t.Context(), kafka.Message{Topic: topic, Key: want.Key}, func(got kafka.Message, err error) {
				if err != nil || got.Partition != want.Partition {
					t.Errorf("key %q went to partition %d, %v; Java chose %d", want.Key, got.Partition, err, want.Partition)
					return
				}
				alike[got.Partition]++
			})
			if err != nil {
				t.Error(err)
			}
		}
		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		total := 0
		for _, n := range alike {
			total += n
		}
		if total != 1000 || len(alike) != partitions {
			t.Errorf("%d keys were placed alike, by partition %v", total, alike)
		}
	})
}
