package consumer_test

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/onceward/onceward/consumer"
)

func TestLagSurvivesJSON(t *testing.T) {
	t.Parallel()
	lag := map[consumer.Partition]int64{{Topic: "orders-2", Number: 3}: 7}
	text, err := json.Marshal(lag)
	if err != nil || string(text) != `{"orders-2-3":7}` {
		t.Fatalf("got %s, %v", text, err)
	}
	var back map[consumer.Partition]int64
	if err := json.Unmarshal(text, &back); err != nil || !maps.Equal(back, lag) {
		t.Errorf("read back %v, %v", back, err)
	}
	for _, bad := range []string{"", "orders", "3", "-3", "orders-", "orders-+3", "orders-2147483648"} {
		var p consumer.Partition
		if err := p.UnmarshalText([]byte(bad)); err == nil {
			t.Errorf("%q was read as %v", bad, p)
		}
	}
}
