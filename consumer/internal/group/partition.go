package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/onceward/onceward/consumer/assign"
)

// Partition names a partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Partitions lists the first count partitions of a topic.
func Partitions(topic string, count int) []Partition {
	list := make([]Partition, count)
	for i := range list {
		list[i] = Partition{topic, int32(i)}
	}
	return list
}

func flatten(a assign.Assignment) (partitions []Partition) {
	for _, topic := range slices.Sorted(maps.Keys(a)) {
		for _, number := range a[topic] {
			partitions = append(partitions, Partition{topic, number})
		}
	}
	return partitions
}

func byTopic(partitions []Partition) assign.Assignment {
	a := assign.Assignment{}
	for _, p := range slices.SortedFunc(slices.Values(partitions), Partition.Compare) {
		a[p.Topic] = append(a[p.Topic], p.Number)
	}
	return a
}

func without(all, unwanted []Partition) []Partition {
	set := make(map[Partition]bool, len(unwanted))
	for _, p := range unwanted {
		set[p] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(p Partition) bool { return set[p] })
}

// Compare orders partitions by topic and number.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Number, other.Number))
}
