package repartition

import (
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/segmentio/kafka-go"
)

// method is a way to place messages. It is stored, so the words never change.
type method string

const (
	shuffle  method = "repartition"
	coalesce method = "coalesce"
)

// probes is how many keys tell one Balancer from another.
const probes = 64

// router picks each message's partition in the destination.
type router struct {
	how      method
	balancer kafka.Balancer
	numbers  []int // of the destination's partitions
}

func newRouter(config Config, how method) router {
	r := router{how: how, balancer: config.Balancer, numbers: make([]int, config.Partitions)}
	for i := range r.numbers {
		r.numbers[i] = i
	}
	return r
}

// route counts in keyless the messages of that source partition that have gone round.
func (r router) route(source int, key []byte, keyless *int64) int {
	switch {
	case r.how == coalesce:
		return source % len(r.numbers)
	case key != nil:
		return r.balancer.Balance(kafka.Message{Key: key}, r.numbers...)
	}
	turn := int64(source) + *keyless
	*keyless++
	return int(turn % int64(len(r.numbers)))
}

// signature differs between routers that put keys in different partitions. It
// refuses a Balancer that would scatter a key.
func (r router) signature() (uint32, error) {
	var answers []byte
	for i := range probes {
		key := strconv.AppendInt([]byte("key-"), int64(i), 10)
		first, second := r.route(0, key, nil), r.route(0, key, nil)
		if first != second || first < 0 || first >= len(r.numbers) {
			return 0, fmt.Errorf("Config.Balancer put one key in partitions %d and %d of %d: give one that hashes keys, such as kafka.Hash",
				first, second, len(r.numbers))
		}
		answers = append(strconv.AppendInt(answers, int64(first), 10), ' ')
	}
	return crc32.ChecksumIEEE(answers), nil
}
