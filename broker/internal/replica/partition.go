package replica

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
)

// AnyEpoch stands for the leader epoch of a caller that does not know it.
const AnyEpoch = -1

// maxReports keeps an update small enough for one Raft message.
const maxReports = 256

// Partition is this node's replica of one partition.
type Partition struct {
	set *Set
	id  controller.PartitionID
	dir string
	log *log.Log
	// flush means that the topic wants syncs even under NoSync.
	flush  atomic.Bool
	upkeep upkeep

	mu sync.Mutex
	// topic is nil until the node has registered, and once the topic is deleted.
	topic *controller.Topic
	state controller.Partition
	// isr is nil unless state names this node as leader.
	isr           *isr
	failure       failure
	lastComplaint time.Time
	hw            int64
	floor         int64
	// yielding counts those who want no more appends, as the lead is about to pass on.
	yielding int
	// retired is set once the topic is known to be deleted, and orphaned once it is reported as unknown.
	retired, orphaned bool

	// copying is the purge under which, in this leader epoch, the follower began its log anew.
	copying log.Purge
	// endings has the last Ending.Decision of each producer in this leader epoch.
	endings  map[int64]int64
	receipts []*Receipt
	onAppend watchers
	onCommit watchers
}

func (p *Partition) apply(topic *controller.Topic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := topic.Partitions[p.id.Index]
	if state.LeaderEpoch != p.state.LeaderEpoch {
		p.isr, p.endings, p.copying = nil, nil, log.Purge{}
		p.interrupt()
	}
	size := p.set.SegmentBytes
	if own := topic.SegmentBytes; own != nil && (size == 0 || *own < size || !controller.Internal(topic.Name)) {
		size = *own
	}
	p.log.SetSegmentBytes(size)
	if flush := topic.Flush(); p.flush.Swap(flush) != flush {
		p.set.syncSoon(p)
	}
	p.topic, p.state = topic, state
	p.takeRole()
}

// retire ends all work on a partition whose topic is deleted.
func (p *Partition) retire() {
	p.topic, p.state, p.isr, p.failure = nil, controller.Partition{LeaderEpoch: AnyEpoch}, nil, failure{}
	p.retired = true
	p.interrupt()
}

func (p *Partition) takeRole() {
	if p.failure.active {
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
	p.isr.minISR = p.topic.MinISR
	p.isr.onState(p.state)
	if p.isr.tooSmall() {
		p.failReceipts(kafka.NotEnoughReplicasAfterAppend)
	}
	p.advance()
	p.onCommit.wake() // a smaller ISR may have a higher low watermark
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

func (p *Partition) noSync() bool { return p.set.NoSync && !p.flush.Load() }

// held is how much of the log counts as being on this node.
func (p *Partition) held() int64 {
	if p.noSync() {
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
		p.set.events.Add(1)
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

// raiseFloor returns the offset below which the disk has only acknowledged records, and should have them all.
func (p *Partition) raiseFloor() int64 {
	p.floor = max(p.floor, min(p.hw, p.log.Synced()))
	return p.floor
}

// mayReport holds an election back for a moment while a replica is absent. When
// a cluster starts it is about to come, and may have what the others lost unawares.
func (p *Partition) mayReport(image *controller.Image, now time.Time) bool {
	absent := func(node int32) bool { return !image.Live(node) }
	return !absent(p.set.Self) && (now.Sub(p.set.opened) > p.set.StartGrace || !slices.ContainsFunc(p.state.Replicas, absent))
}

// addNews adds to u what the controller should hear of this replica. sound means that it awaits
// no repair or election, and trailed that it leads an in-sync follower that lacks records.
func (p *Partition) addNews(u *controller.Update, now time.Time) (sound, trailed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure.recover(now) {
		if err := p.log.Reload(); err != nil {
			p.fail(p.log.End(), err)
		}
		p.takeRole()
	}
	image := p.set.image.Load()
	_, reported := p.state.Reports[p.set.Self]
	if !p.failure.active && p.state.Leader == controller.NoLeader && !reported && p.mayReport(image, now) && len(u.Reports) < maxReports {
		if err := p.log.Sync(); err != nil {
			p.fail(p.log.Synced(), err)
		} else {
			state := controller.LogState{End: p.log.End(), Floor: p.raiseFloor(), Epochs: p.log.RecentEpochs(log.KeptEpochs)}
			u.Reports = append(u.Reports, controller.Report{Partition: p.id, LeaderEpoch: p.state.LeaderEpoch, State: state})
		}
	}
	if p.failure.untold {
		u.Failed = append(u.Failed, p.id)
	}
	if p.isr != nil {
		if trailed = p.isr.dropLaggards(p.log.End(), p.set.LagTime, image, now); p.isr.proposed != nil {
			u.ISRs = append(u.ISRs, controller.ISRChange{Partition: p.id, Epoch: p.isr.partitionEpoch, ISR: p.isr.proposed})
		}
	}
	return !p.failure.active && p.state.Leader != controller.NoLeader, trailed
}
