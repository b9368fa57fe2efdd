package history

import (
	"fmt"
	"slices"
)

const maxReplicas = 64

type watermark struct {
	node   string
	offset int64
	at     step
}

// copies is what the replicas hold at one offset.
type copies struct {
	place   place
	digest  string
	at      step
	holders uint64 // a bit for each of the partition's watermarks
}

func (c *checker) replicaNumber(e Event) int {
	return slices.IndexFunc(c.watermarks[e.partition()], func(w watermark) bool { return w.node == e.Client })
}

func (c *checker) learnWatermark(at step, e Event) {
	marks := c.watermarks[e.partition()]
	if len(marks) == maxReplicas || c.replicaNumber(e) >= 0 {
		c.add(Malformed, fmt.Sprintf("%v may have one watermark for each of %d nodes", e.partition(), maxReplicas), at)
		return
	}
	c.watermarks[e.partition()] = append(marks, watermark{e.Client, e.Offset, at})
}

func (c *checker) judgeReplica(at step, e Event) {
	number := c.replicaNumber(e)
	if number < 0 {
		c.add(Malformed, fmt.Sprintf("node %q has no watermark for %v", e.Client, e.partition()), at)
		return
	}
	if e.Offset >= c.watermarks[e.partition()][number].offset {
		return
	}
	held := obtain(c.copies, e.place())
	if held.at == 0 {
		*held = copies{place: e.place(), digest: e.Value, at: at}
		c.copyOrder = append(c.copyOrder, held)
	}
	held.holders |= 1 << number
	if held.digest != e.Value {
		c.add(DivergedReplicas, fmt.Sprintf("replicas differ at %v, below the high watermark", e.place()), held.at, at)
	}
}

func (c *checker) checkReplicas() {
	for _, held := range c.copyOrder {
		for number, w := range c.watermarks[held.place.partition] {
			if held.place.offset < w.offset && held.holders&(1<<number) == 0 {
				c.add(DivergedReplicas, fmt.Sprintf("node %q lacks %v, below the high watermark", w.node, held.place), held.at, w.at)
			}
		}
	}
}
