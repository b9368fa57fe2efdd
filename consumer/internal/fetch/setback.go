package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

// maxStrikes is how often in a row, over about a second, a partition may fail
// in a way that should be final. A deposed leader with a shorter log, or a bit
// flipped on the way, look the same and pass.
const maxStrikes = 9

// setBack rests a stream after a failure of its own, or ends it.
func (s *source) setBack(r route, err error) {
	if code, refused := errors.AsType[kafka.Error](err); !refused || code == kafka.InvalidMessage || !wire.Retriable(code) {
		if r.strikes++; r.strikes >= maxStrikes {
			r.end(err)
			return
		}
	}
	if r.setbacks++; r.setbacks == warnAfter {
		s.fetcher.logger.Warn("cannot fetch a partition; still trying", "topic", r.topic, "partition", r.partition, "broker", s.node, "error", err)
	}
	r.restTill = time.Now().Add(r.pause.NextBackOff())
	notify(s.fetcher.stale)
}

// placeAtStart moves a stream to the earliest offset. The error is the connection's.
func (s *source) placeAtStart(ctx context.Context, r route) error {
	offset, ok, err := s.listOffset(ctx, r, cluster.Earliest)
	if ok {
		r.offset = offset
	}
	return err
}

// explainRange follows up an offset that is out of range. The error is the connection's.
func (s *source) explainRange(ctx context.Context, r route) error {
	start, ok, err := s.listOffset(ctx, r, cluster.Earliest)
	if !ok {
		return err
	}
	if !r.anchored && start > r.offset { // nothing was owed to us, so nothing is skipped
		r.offset = start
		return nil
	}
	end, ok, err := s.listOffset(ctx, r, cluster.Latest)
	if ok {
		s.setBack(r, &RangeError{Offset: r.offset, Start: start, End: end})
	}
	return err
}

// listOffset sets the stream back if the broker refuses. The error is the connection's.
func (s *source) listOffset(ctx context.Context, r route, which int64) (offset int64, ok bool, err error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID = -1
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.Timestamp = r.partition, r.epoch, which
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: r.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	resp, err := req.RequestWith(ctx, s.conn)
	if err != nil {
		return 0, false, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return 0, false, wire.ErrMalformed
	}
	answer := resp.Topics[0].Partitions[0]
	refusal := wire.Error(answer.ErrorCode)
	if refusal == nil && answer.Offset < 0 {
		refusal = kafka.OffsetNotAvailable
	}
	if refusal != nil {
		s.setBack(r, refusal)
	}
	return answer.Offset, refusal == nil, nil
}
