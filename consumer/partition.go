package consumer

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/onceward/onceward/consumer/internal/group"
)

// Partition names a partition of a topic. As text and in JSON it has Kafka's form, "orders-3".
type Partition struct {
	Topic  string
	Number int
}

func (p Partition) String() string { return p.Topic + "-" + strconv.Itoa(p.Number) }

// MarshalText lets a Partition be a key in JSON.
func (p Partition) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (p *Partition) UnmarshalText(text []byte) error {
	dash := strings.LastIndexByte(string(text), '-')
	number, err := strconv.ParseUint(string(text[dash+1:]), 10, 31)
	if dash < 1 || err != nil {
		return fmt.Errorf("%q names no partition, as \"orders-3\" would", text)
	}
	*p = Partition{string(text[:dash]), int(number)}
	return nil
}

func exported(p group.Partition) Partition { return Partition{p.Topic, int(p.Number)} }
