package controller

import (
	"testing"

	"github.com/onceward/onceward/broker/internal/log"
)

func TestLogThatEndsInADamagedEpochLeadsOnlyIfNoOtherCan(t *testing.T) {
	sound := LogState{End: 11, Floor: 9, Epochs: log.Epochs{{Epoch: 1, Offset: 0}}}
	short := LogState{End: 9, Floor: 9, Epochs: sound.Epochs}
	ahead := LogState{End: 11, Floor: 11, Epochs: log.Epochs{{Epoch: 1, Offset: 0}, {Epoch: 254, Offset: 10}}}
	for name, c := range map[string]struct {
		reports map[int32]LogState
		want    int32
	}{
		"others are as long":        {map[int32]LogState{1: ahead, 2: sound, 3: sound}, 2},
		"others are shorter":        {map[int32]LogState{1: ahead, 2: short, 3: short}, 1},
		"the metadata is what lags": {map[int32]LogState{1: ahead, 2: sound, 3: ahead}, 1},
	} {
		p := Partition{Replicas: []int32{1, 2, 3}, Eligible: []int32{1, 2, 3}, LeaderEpoch: 2, Reports: c.reports}
		if winner, ok := p.cleanWinner(); !ok || winner != c.want {
			t.Errorf("%s: node %d wins (%t), want %d", name, winner, ok, c.want)
		}
	}
}
