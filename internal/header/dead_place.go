package header

import "github.com/segmentio/kafka-go"

// DeadPlace is the FirstPlace with which a dead letter's message goes back to its topic. A letter's
// FirstID is one group's, and other groups there may find ids another way: with the place instead,
// each finds the id that it found before. It is empty if the message had a FirstID already.
const DeadPlace = "onceward-dead-place"

// DeadPlaceOf returns the DeadPlace for a letter of m, which was read at place.
func DeadPlaceOf(m *kafka.Message, place Place) kafka.Header {
	if _, id, _ := First(m); len(id) > 0 {
		return kafka.Header{Key: DeadPlace, Value: []byte{}}
	}
	if first, moved := FirstPlaceOf(m); moved {
		place = first
	}
	return kafka.Header{Key: DeadPlace, Value: place.Header().Value}
}
