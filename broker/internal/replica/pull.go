package replica

import (
	"context"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/wire"
)

const (
	followBytes = 16 << 20
	// longestPoll is how soon a follower asks again, unless it is idle.
	longestPoll = 500 * time.Millisecond
	// signsPerLag is how often in a LagTime a follower names even its idle partitions, which keeps them in the ISR.
	signsPerLag = 4
)

// session is a fetcher's work over one connection.
type session struct {
	*fetcher
	// standing has the partitions for which the leader holds a request, and open the others.
	standing map[controller.PartitionID]followed
	open     []followed
}

// pull fetches until the connection fails or ctx ends.
func (f *fetcher) pull(ctx context.Context, partitions []followed) {
	refresh := f.set.LagTime / signsPerLag
	poll := min(longestPoll, refresh)
	socket, err := f.set.Peers.Connect(ctx, f.leader)
	if err != nil {
		return
	}
	hangUp := func() { _ = socket.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	f.feed.Begin(socket, refresh+f.set.LagTime)
	s := session{fetcher: f, standing: make(map[controller.PartitionID]followed, len(partitions)), open: slices.Clone(partitions)}
	var (
		refreshed   time.Time
		brokerEpoch int64
		idle        bool
	)
	for {
		s.syncOpen(ctx)
		f.set.beforeFetch(ctx)
		wait := poll
		if idle {
			wait = beat.Until(refresh)
		}
		req := peer.NewFetch()
		req.MinBytes, req.MaxBytes, req.MaxWaitMillis, req.SessionEpoch = 1, followBytes, int32(wait.Milliseconds()), peer.Onward
		req.ReplicaState.ID, req.ReplicaState.Epoch = f.set.Self, f.set.image.Load().Brokers[f.set.Self].Epoch
		if now := time.Now(); idle || now.Add(poll).Sub(refreshed) >= refresh || req.ReplicaState.Epoch != brokerEpoch {
			req.SessionEpoch, refreshed, brokerEpoch = peer.Afresh, now, req.ReplicaState.Epoch
			s.open = append(s.open[:0], partitions...)
			clear(s.standing)
		}
		s.name(req)
		resp, err := f.feed.Fetch(req)
		if err != nil {
			return
		}
		stored, err := s.take(ctx, resp)
		if err != nil {
			return
		}
		if idle = len(s.open) == 0; !stored { // The other partitions go on, but a full disk must not make this loop spin.
			select {
			case <-time.After(f.set.Tick):
			case <-ctx.Done():
			}
		}
	}
}

// syncOpen comes before a fetch, whose offsets vouch for all before them.
func (s *session) syncOpen(ctx context.Context) {
	var unsynced []*Partition
	for _, p := range s.open {
		if p.held() < p.log.End() {
			unsynced = append(unsynced, p.Partition)
		}
	}
	if len(unsynced) > 0 {
		s.set.beforeSync(ctx)
	}
	syncAll(unsynced)
}

// name puts the open partitions into req, but for those that cannot ask now.
func (s *session) name(req *peer.Fetch) {
	unfit := s.open[:0]
	for _, p := range s.open {
		want, ok := p.nextFetch()
		if !ok {
			unfit = append(unfit, p)
			continue
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != p.id.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: p.id.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions, s.standing[p.id] = append(topic.Partitions, want), p
	}
	s.open = unfit
}

// take stores an answer, and reports whether the disk took all. Its error is the connection's.
func (s *session) take(ctx context.Context, resp *kmsg.FetchResponse) (stored bool, err error) {
	stored = true
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			got := &topic.Partitions[i]
			p, asked := s.standing[controller.PartitionID{Topic: topic.TopicID, Index: got.Partition}]
			if !asked {
				return false, wire.ErrMalformed
			}
			delete(s.standing, p.id)
			s.open = append(s.open, p)
			ok, err := s.takeOne(ctx, p, got)
			if err != nil {
				return false, err
			}
			stored = stored && ok
		}
	}
	return stored, nil
}

func (s *session) takeOne(ctx context.Context, p followed, got *kmsg.FetchResponseTopicPartition) (stored bool, err error) {
	if purge := peer.PurgeOf(got); got.ErrorCode == int16(kafka.OffsetOutOfRange) || p.mayHaveMissed(purge) {
		err := s.feed.Batches(got, func(peer.Portion) {})
		return err == nil && s.startOver(ctx, p, purge) == nil, err
	}
	in := transfer{followed: p, answer: got}
	defer in.abandon()
	if len(got.RecordBatches) == 0 {
		return in.store(peer.Portion{}) == nil, nil
	}
	stored = true
	err = s.feed.Batches(got, func(next peer.Portion) { stored = stored && in.store(next) == nil })
	return stored, err
}
