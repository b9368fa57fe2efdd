package replica

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
)

// AnyEpoch stands for the leader epoch of a caller that does not know it.
const AnyEpoch = -1

// reportedEpochs is how much of the epoch table goes into an election.
const reportedEpochs = 64

// Partition is this node's replica of one partition.
type Partition struct {
	set *Set
	id  controller.PartitionID
	dir string
	log *log.Log

	mu sync.Mutex
	// topic is nil until the node has registered.
	topic *controller.Topic
	state controller.Partition
	// isr is nil unless state names this node as leader.
	isr *isr
	// failed is set from a loss of data until the controller has heard of it.
	failed bool
	hw     int64
	floor  int64

	receipts []*Receipt
	onAppend watchers
	onCommit watchers
}

func (p *Partition) apply(topic *controller.Topic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := topic.Partitions[p.id.Index]
	if state.LeaderEpoch != p.state.LeaderEpoch {
		p.isr = nil
		p.interrupt()
	}
	p.topic, p.state = topic, state
	p.takeRole()
}

func (p *Partition) takeRole() {
	if p.failed {
		return
	}
	if slices.Contains(p.state.ISR, p.set.Self) {
		p.floor = min(p.floor, p.log.End()) // whatever it lacks now, the partition has gone on without
	}
	if p.state.Leader != p.set.Self {
		return
	}
	if p.isr == nil {
		p.isr = newISR(p.set.Self, p.topic.MinISR, p.state, p.log.End(), time.Now())
		p.set.syncSoon(p)
	}
	p.isr.onState(p.state)
	if p.isr.tooSmall() {
		p.failReceipts(kafka.NotEnoughReplicasAfterAppend)
	}
	p.advance()
}

// interrupt releases all who wait on this node as leader.
func (p *Partition) interrupt() {
	p.failReceipts(kafka.NotLeaderForPartition)
	p.onAppend.wake()
	p.onCommit.wake()
}

// checkLeader returns nil if the node may serve a caller that knows the given leader epoch.
func (p *Partition) checkLeader(epoch int32) error {
	switch {
	case p.topic == nil:
		return kafka.NotLeaderForPartition
	case epoch != AnyEpoch && epoch < p.state.LeaderEpoch:
		return kafka.FencedLeaderEpoch
	case epoch > p.state.LeaderEpoch:
		return kafka.UnknownLeaderEpoch
	case p.isr == nil || p.set.adrift.Load():
		return kafka.NotLeaderForPartition
	}
	return nil
}

// held is how much of the log counts as being on this node.
func (p *Partition) held() int64 {
	if p.set.NoSync {
		return p.log.End()
	}
	return p.log.Synced()
}

func (p *Partition) advance() {
	if p.isr == nil {
		return
	}
	if hw := p.isr.highWatermark(p.hw, p.held()); hw > p.hw {
		p.hw = hw
		p.settleReceipts()
		p.onCommit.wake()
	}
}

func (p *Partition) sync() {
	err := p.log.Sync()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.fail(p.log.Synced(), err)
	}
	p.advance()
}

// storageError turns an error of the log into one for a client, and fails the
// replica if data is damaged. The lock must be held.
func (p *Partition) storageError(err error) error {
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		p.fail(damage.Offset, err)
	} else {
		p.set.Logger.Error("disk error", "log", p.dir, "error", err)
	}
	return kafka.KafkaStorageError
}

// fail gives up the log from offset on. The replica then does nothing until
// the controller has taken it out of the ISR.
func (p *Partition) fail(offset int64, cause error) {
	p.floor = max(p.floor, p.hw)
	err := p.log.Condemn(offset)
	p.set.Logger.Error("replica has lost data, and needs a peer to recover from", "log", p.dir, "error", errors.Join(cause, err))
	p.failed, p.isr, p.hw = true, nil, min(p.hw, p.log.End())
	p.interrupt()
	signal(p.set.hasNews)
}

// resume follows the controller's acceptance of a failure.
func (p *Partition) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failed = false
	p.takeRole()
}

// raiseFloor returns the offset below which the disk has only acknowledged records, and should have them all.
func (p *Partition) raiseFloor() int64 {
	p.floor = max(p.floor, min(p.hw, p.log.Synced()))
	return p.floor
}

// addNews adds to u what the controller should hear of this replica.
func (p *Partition) addNews(u *controller.Update, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	image := p.set.image.Load()
	_, reported := p.state.Reports[p.set.Self]
	if !p.failed && p.state.Leader == controller.NoLeader && !reported && image.Live(p.set.Self) {
		if err := p.log.Sync(); err != nil {
			p.fail(p.log.Synced(), err)
		} else {
			state := controller.LogState{End: p.log.End(), Floor: p.raiseFloor(), Epochs: p.log.RecentEpochs(reportedEpochs)}
			u.Reports = append(u.Reports, controller.Report{Partition: p.id, LeaderEpoch: p.state.LeaderEpoch, State: state})
		}
	}
	if p.failed {
		u.Failed = append(u.Failed, p.id)
	}
	if p.isr != nil {
		if p.isr.dropLaggards(p.log.End(), p.set.LagTime, image, now); p.isr.proposed != nil {
			u.ISRs = append(u.ISRs, controller.ISRChange{Partition: p.id, Epoch: p.isr.partitionEpoch, ISR: p.isr.proposed})
		}
	}
}
