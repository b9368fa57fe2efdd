package fetch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// longestAbsence is how soon a fetch must follow the last answer for a stream, on
// the same connection, to go without a check of the topic's id. Fetches name the
// topic, so one that was deleted and created anew between two of them would be read
// on from the old offset. A deletion during a fetch makes that fail.
const longestAbsence = 5 * time.Millisecond

// Position is a place in one particular log.
type Position struct {
	// Offset is the one to read next, or negative if there is none yet.
	Offset int64
	// Epoch is the leader epoch of the record before Offset, or -1.
	Epoch int32
	// TopicID is zero if it is not known.
	TopicID [16]byte
}

// Placement is where a stream without an offset starts.
type Placement int

const (
	// AtStart is the earliest offset.
	AtStart Placement = iota
	// AtEnd is the last stable offset.
	AtEnd
	// IfEmpty ends the stream with ErrNotEmpty, unless start and end are the same.
	IfEmpty
)

// ErrNotEmpty is how a stream that was to be placed IfEmpty ends.
var ErrNotEmpty = errors.New("the partition is not empty")

// Loss is a way in which a log can cease to hold a position.
type Loss int

const (
	// Deleted means that the log starts after the position.
	Deleted Loss = iota + 1
	// Truncated means that the log no longer leads up to the position.
	Truncated
	// Recreated means that the log belongs to another topic of the same name.
	Recreated
)

// GapError ends a stream whose position the log does not hold.
type GapError struct {
	Loss               Loss
	Offset, Start, End int64
	// Resume is the latest position from which nothing in the log is passed over.
	Resume Position
}

func (e *GapError) Error() string {
	return fmt.Sprintf("the log from %d to %d does not lead up to offset %d", e.Start, e.End, e.Offset)
}

// In what follows, an error is the connection's. A stream that fails by itself
// is set back, and ok is false.

// prepare returns those of due whose positions are good for a fetch.
func (s *source) prepare(ctx context.Context, due []route) ([]route, error) {
	now := time.Now()
	topics := map[string]kmsg.MetadataResponseTopic{}
	due, err := passing(due, func(r route) (bool, error) {
		if r.heardOn == s.conn && now.Sub(r.heard) <= longestAbsence {
			return true, nil
		}
		return s.identify(ctx, r, topics)
	})
	if err == nil {
		err = s.place(ctx, due)
	}
	if err != nil {
		return nil, err
	}
	return passing(due, func(r route) (bool, error) {
		if r.next.Offset >= 0 && r.next.Epoch >= 0 && r.next.Epoch != r.epoch && r.validIn != r.epoch {
			return s.validate(ctx, r)
		}
		return r.next.Offset >= 0, nil
	})
}

// passing keeps, in place, the routes for which test is ok.
func passing(routes []route, test func(route) (ok bool, err error)) ([]route, error) {
	kept := routes[:0]
	for _, r := range routes {
		if ok, err := test(r); err != nil {
			return nil, err
		} else if ok {
			kept = append(kept, r)
		}
	}
	return kept, nil
}

// identify asks the leader itself which topic has the name. known saves asking twice.
func (s *source) identify(ctx context.Context, r route, known map[string]kmsg.MetadataResponseTopic) (ok bool, err error) {
	topic, asked := known[r.topic]
	if !asked {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: &r.topic}}
		resp, err := req.RequestWith(ctx, s.conn)
		if err != nil {
			return false, err
		}
		if len(resp.Topics) != 1 {
			return false, wire.ErrMalformed
		}
		topic = resp.Topics[0]
		known[r.topic] = topic
	}
	if refusal := wire.Error(topic.ErrorCode); refusal != nil {
		s.setBack(r, refusal)
		return false, nil
	}
	var unknown [16]byte
	if r.next.TopicID == unknown || !r.anchored {
		if r.next.TopicID != topic.TopicID && !r.anchored {
			r.next.Offset = -1
		}
		r.next.TopicID = topic.TopicID
	}
	if topic.TopicID == unknown || topic.TopicID == r.next.TopicID {
		return true, nil
	}
	return false, s.reportGap(ctx, r, Recreated, Position{Offset: -1, Epoch: -1, TopicID: topic.TopicID})
}

// place gives an offset to those routes that have none, or else sets them back or ends them.
func (s *source) place(ctx context.Context, routes []route) error {
	var unplaced []route
	for _, r := range routes {
		if r.next.Offset < 0 {
			unplaced = append(unplaced, r)
		}
	}
	return s.bounds(ctx, unplaced, readCommitted, func(r route, start, end int64) {
		switch {
		case r.placement == IfEmpty && start < end:
			r.end(ErrNotEmpty)
			return
		case r.placement == AtEnd:
			start = end
		}
		r.next.Offset, r.next.Epoch = start, -1
		r.put(Chunk{From: start, Next: r.next}, time.Now())
		r.anchored = r.placement != AtStart
	})
}

// validate asks a new leader whether its log holds all that was read (KIP-320).
func (s *source) validate(ctx context.Context, r route) (ok bool, err error) {
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	req.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic:      r.topic,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: r.partition, CurrentLeaderEpoch: r.epoch, LeaderEpoch: r.next.Epoch}},
	}}
	resp, err := req.RequestWith(ctx, s.conn)
	if err != nil {
		return false, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return false, wire.ErrMalformed
	}
	answer := resp.Topics[0].Partitions[0]
	resume := Position{Offset: -1, Epoch: -1, TopicID: r.next.TopicID}
	switch refusal := wire.Error(answer.ErrorCode); {
	case refusal != nil:
		s.setBack(r, refusal)
		return false, nil
	case r.next.Epoch > r.epoch: // epochs only rise, for as long as a topic lives
		return false, s.reportGap(ctx, r, Recreated, resume)
	case r.exact && answer.LeaderEpoch >= 0 && answer.LeaderEpoch < r.next.Epoch:
		// The leader never had the epoch of our last record, so the logs may part anywhere.
	case answer.EndOffset < 0 || answer.EndOffset >= r.next.Offset: // the first is a leader without a history
		r.validIn = r.epoch
		return true, nil
	case answer.LeaderEpoch == r.next.Epoch:
		resume.Offset = answer.EndOffset
	}
	return false, s.reportGap(ctx, r, Truncated, resume)
}

// outOfRange follows up that answer to a fetch.
func (s *source) outOfRange(ctx context.Context, r route) error {
	return s.bounds(ctx, []route{r}, readUncommitted, func(r route, start, end int64) {
		gap := &GapError{Offset: r.next.Offset, Start: start, End: end, Resume: Position{Offset: start, Epoch: -1, TopicID: r.next.TopicID}}
		switch {
		case !r.anchored: // nothing was owed to us, so nothing is skipped
			r.next.Offset = -1
			s.setBack(r, kafka.OffsetNotAvailable)
		case gap.Offset < start:
			gap.Loss = Deleted
			s.setBack(r, gap)
		case gap.Offset > end:
			gap.Loss = Truncated
			s.setBack(r, gap)
		default:
			s.setBack(r, kafka.OffsetOutOfRange)
		}
	})
}

// reportGap moves resume up to the start of the log, if it is before.
func (s *source) reportGap(ctx context.Context, r route, loss Loss, resume Position) error {
	return s.bounds(ctx, []route{r}, readUncommitted, func(r route, start, end int64) {
		resume.Offset = max(resume.Offset, start)
		s.setBack(r, &GapError{Loss: loss, Offset: r.next.Offset, Start: start, End: end, Resume: resume})
	})
}
