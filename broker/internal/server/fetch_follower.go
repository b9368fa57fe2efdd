package server

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/replica"
)

// watermarkMillis is the longest poll of a follower that has yet to hear of the high watermark, which takes up to two.
// Its checkpoint counts only what it knows to be committed.
const watermarkMillis = 500

// feed is the leader's end of a peer.Feed. It belongs to the connection's writer.
type feed struct {
	// open is set from the first fetch on, and may be read by anyone.
	open atomic.Bool

	follower controller.Registration
	watcher  replica.Watcher
	byID     map[controller.PartitionID]*fed
	// all is in the order of reading. Those that get batches go to the back, so that the byte limit starves none.
	all   []*fed
	wants []*wanted
}

// fed is a partition that the follower has named.
type fed struct {
	wanted
	// standing is set from then until it is answered.
	standing bool
	// told is the high watermark that the follower has from our answers.
	told int64
}

func (s *Server) followerFetch(from caller, req *peer.Fetch) reply {
	from.feed.open.Store(true)
	req.MinBytes = 1
	return func() kmsg.Response {
		f := from.feed
		f.hear(req)
		wants := f.due(req)
		s.poll(from, req.FetchRequest, wants, f.watcher, true)
		return f.answer(req)
	}
}

func (f *feed) hear(req *peer.Fetch) {
	if f.watcher == nil {
		f.watcher, f.byID = replica.NewWatcher(), map[controller.PartitionID]*fed{}
	}
	f.follower = controller.Registration{Node: req.ReplicaState.ID, Epoch: req.ReplicaState.Epoch}
	if req.SessionEpoch == peer.Afresh {
		for _, e := range f.all {
			e.standing = false
		}
	}
	for i := range req.Topics {
		topic := &req.Topics[i]
		for j := range topic.Partitions {
			p := &topic.Partitions[j]
			id := controller.PartitionID{Topic: topic.TopicID, Index: p.Partition}
			e := f.byID[id]
			if e == nil {
				e = &fed{wanted: wanted{topicID: id.Topic, result: new(kmsg.FetchResponseTopicPartition)}}
				f.byID[id], f.all = e, append(f.all, e)
			}
			e.ask(p, &f.follower, false)
			e.standing, e.told = true, min(e.told, p.FetchOffset)
		}
	}
}

// due returns the partitions that stand. It shortens req's wait while the follower has records that it does not know to be committed.
func (f *feed) due(req *peer.Fetch) []*wanted {
	f.wants = f.wants[:0]
	for _, e := range f.all {
		if e.standing {
			if e.told < e.next.Offset { // the watermark wakes no follower
				e.seen, req.MaxWaitMillis = sight{}, min(req.MaxWaitMillis, watermarkMillis)
			}
			f.wants = append(f.wants, &e.wanted)
		}
	}
	return f.wants
}

// answer has the partitions of which there is something to say.
func (f *feed) answer(req *peer.Fetch) *fetched {
	out := &fetched{FetchResponse: req.ResponseKind().(*kmsg.FetchResponse), trailing: true}
	var served []*fed
	unserved := f.all[:0]
	for _, e := range f.all {
		if e.standing && e.size > 0 {
			served = append(served, e)
		} else {
			unserved = append(unserved, e)
		}
		r := e.result
		committed := min(r.HighWatermark, e.next.Offset)
		if !e.standing || e.size == 0 && r.ErrorCode == 0 && r.DivergingEpoch.EndOffset < 0 && committed <= e.told && !e.mustDelete() {
			continue
		}
		if e.standing = false; r.ErrorCode == 0 && r.DivergingEpoch.EndOffset < 0 {
			e.told = committed
		}
		if e.size > 0 {
			r.RecordBatches, out.pieces = peer.Announce(e.size), append(out.pieces, e.pieces)
			e.pieces = nil
		}
		if n := len(out.Topics); n == 0 || out.Topics[n-1].TopicID != e.topicID {
			out.Topics = append(out.Topics, kmsg.FetchResponseTopic{TopicID: e.topicID})
		}
		topic := &out.Topics[len(out.Topics)-1]
		topic.Partitions = append(topic.Partitions, *r)
	}
	copy(f.all[len(unserved):], served)
	return out
}

func (f *feed) close() {
	for _, e := range f.all {
		e.forget(f.watcher)
	}
}
