package consumer

import (
	"testing"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/internal/progress"
)

func TestConsumerIsSatedWhenItHoldsEnoughAndHasWork(t *testing.T) {
	for _, c := range []struct {
		window, waiting int
		hasWork, want   bool
	}{
		{heldBytes / 4, heldBytes / 4, true, true},
		{heldBytes / 4, heldBytes/4 - 1, true, false},
		{heldBytes, heldBytes, false, false},
	} {
		in := new(inbox)
		if c.hasWork {
			in.queue.Push(new(Message))
		}
		member := &Consumer{delivery: in, claims: map[group.Partition]*claim{}}
		for number := range int32(2) {
			cl := &claim{progress: progress.New(progress.Checkpoint{}), waiting: new(decoder), waitingBytes: c.waiting}
			cl.progress.Add(0, 0, c.window)
			member.claims[group.Partition{Number: number}] = cl
		}
		if member.sated() != c.want {
			t.Errorf("%+v: sated is %v", c, !c.want)
		}
	}
}
