package producer_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/producer"
)

// sendKeyless counts in shares where each of n messages goes.
func sendKeyless(t *testing.T, p *producer.Producer, n int, shares []int) {
	for range n {
		must(t, p.SendAsync(t.Context(), kafka.Message{Topic: topic, Value: []byte("v")}, func(m kafka.Message, _ error) { shares[m.Partition]++ }))
	}
}

// turnMessages is how many of sendKeyless's messages make up one turn of a partition.
const turnMessages = 31

func TestMessagesWithoutAKeySpreadEvenlyThoughOneBrokerIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMock(t, 4)
		p := m.producer(producer.Config{})
		go func() {
			for {
				select {
				case a := <-m.arrivals:
					// Partitions 1 and 3 are on the slow one.
					time.AfterFunc(time.Duration(a.partition%2)*100*time.Millisecond, func() { a.answer <- 0 })
				case <-t.Context().Done():
					return
				}
			}
		}()
		shares := make([]int, 4)
		for range 1000 {
			sendKeyless(t, p, 2, shares)
			time.Sleep(time.Millisecond)
		}
		if must(t, p.Flush(t.Context())); slices.Max(shares)-slices.Min(shares) > turnMessages {
			t.Errorf("the partitions got %v", shares)
		}
	})
}

func TestMessagesWithoutAKeyAvoidAPartitionWithoutALeader(t *testing.T) {
	m := newMock(t, 3)
	m.accept = true
	m.change(func() { m.leaders[0] = cluster.NoLeader })
	p := m.producer(producer.Config{})
	shares := make([]int, 3)
	sendKeyless(t, p, 1000, shares)
	if must(t, p.Flush(t.Context())); shares[0] != 0 || max(shares[1], shares[2]) > 500+turnMessages {
		t.Fatalf("the partitions got %v", shares)
	}

	m.change(func() { m.leaders[0] = 0 })
	must(t, p.Send(t.Context(), message(keyFor(0, 3), "waits for the leader")))
	clear(shares)
	sendKeyless(t, p, 900, shares)
	if must(t, p.Flush(t.Context())); slices.Max(shares)-slices.Min(shares) > 2*turnMessages {
		t.Errorf("with the leader back the partitions got %v", shares)
	}
}

func TestBalancerPlacesEveryMessage(t *testing.T) {
	for name, balancer := range map[string]func() kafka.Balancer{
		"Hash":       func() kafka.Balancer { return &kafka.Hash{} },
		"CRC32":      func() kafka.Balancer { return kafka.CRC32Balancer{Consistent: true} },
		"RoundRobin": func() kafka.Balancer { return &kafka.RoundRobin{} },
		"LeastBytes": func() kafka.Balancer { return &kafka.LeastBytes{} },
	} {
		m := newMock(t, 5)
		m.accept = true
		p, twin := m.producer(producer.Config{Balancer: balancer()}), balancer()
		for i := range 100 {
			msg := message(fmt.Sprint("customer-", i), strings.Repeat("v", i))
			if i%10 == 0 {
				msg.Key = nil
			}
			want := twin.Balance(msg, 0, 1, 2, 3, 4)
			must(t, p.SendAsync(t.Context(), msg, func(stored kafka.Message, _ error) {
				if stored.Partition != want {
					t.Errorf("%s: message %d went to partition %d, want %d", name, i, stored.Partition, want)
				}
			}))
		}
		must(t, p.Flush(t.Context()))
	}
}

func TestPartitionThatTheBalancerInventsIsRefused(t *testing.T) {
	m := newMock(t, 2)
	p := m.producer(producer.Config{Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition })})
	for _, partition := range []int{-1, 2} {
		err := p.Send(t.Context(), kafka.Message{Topic: topic, Partition: partition})
		if err == nil || errors.Is(err, producer.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "Config.Balancer") {
			t.Errorf("partition %d gave %v", partition, err)
		}
	}
}
