package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/internal/wire"
)

const (
	// A poll lasts from shortestPoll to longestPoll if it leaves a stream out. If not, it
	// keeps nobody waiting, and lasts until the leaders are checked again.
	shortestPoll, longestPoll = 2 * time.Millisecond, 500 * time.Millisecond
	requestTimeout            = 15 * time.Second
	// responseBytes keeps a response within the buffers that a connection uses again.
	responseBytes = 4<<20 - 128<<10

	readUncommitted = 0
	readCommitted   = 1

	// warnAfter is how many failures in a row, some 5 s, are more than a failover.
	warnAfter = 16
)

// route is a stream and the epoch in which a source's broker leads it.
type route struct {
	*Stream
	epoch int32
}

type name struct {
	topic     string
	partition int32
}

// source fetches a fixed set of streams from one broker.
type source struct {
	fetcher  *Fetcher
	node     int32
	routes   []route
	roomMade wake.Signal
	stop     func()

	conn    *wire.Conn
	first   int       // the route with which the next request starts
	largest int       // batch in the last response that had any
	share   int       // of each stream in the next request
	unsated time.Time // when the reader last wanted more
}

func startSource(ctx context.Context, f *Fetcher, node int32, routes []route) *source {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	s := &source{fetcher: f, node: node, routes: routes, roomMade: wake.NewSignal(), unsated: time.Now()}
	s.stop = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		s.run(ctx)
	}()
	return s
}

func (s *source) run(ctx context.Context) {
	defer s.hangUp()
	for pause, failures := newPause(), 0; ctx.Err() == nil; {
		due, wait := s.due()
		if len(due) == 0 {
			select {
			case <-s.roomMade:
			case <-time.After(wait):
			case <-ctx.Done():
			}
			continue
		}
		err := s.poll(ctx, due, wait)
		switch {
		case err == nil || ctx.Err() != nil:
			pause.Reset()
			failures = 0
		case wire.Retriable(err):
			if failures++; failures == warnAfter {
				s.fetcher.config.Logger.Warn("cannot fetch from a broker; still trying", "broker", s.node, "error", err)
			}
			s.hangUp()
			s.fetcher.stale.Raise()
			_ = pause.Wait(ctx)
		default:
			for _, r := range due {
				r.end(fmt.Errorf("fetch from broker %d: %w", s.node, err))
			}
		}
	}
}

// due returns the routes to ask for, and how long the broker may wait for data
// without keeping the others waiting.
func (s *source) due() (due []route, wait time.Duration) {
	now := time.Now()
	if s.fetcher.config.Sated() {
		for _, r := range s.routes {
			r.content(now)
		}
		return nil, min(max(now.Sub(s.unsated)/4, shortestPoll), longestPoll)
	}
	s.unsated, s.share = now, s.fetcher.share(s.largest)
	due, wait = make([]route, 0, len(s.routes)), max(longestPoll, s.fetcher.config.RefreshEvery)
	for i := range s.routes {
		r := s.routes[(s.first+i)%len(s.routes)]
		if in := r.dueIn(now, s.share/2, s.roomMade); in > 0 {
			wait = min(wait, max(in, shortestPoll), longestPoll)
		} else {
			due = append(due, r)
		}
	}
	return due, wait
}

func (s *source) poll(ctx context.Context, due []route, wait time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if s.conn == nil {
		if s.conn, err = s.fetcher.config.Cluster.Dial(ctx, s.node); err != nil {
			return err
		}
		s.conn.ExpectRelease()
	}
	asked := len(due)
	if due, err = s.prepare(ctx, due); err != nil || len(due) == 0 {
		return err
	}
	if len(due) < asked { // the others are to be tried again soon
		wait = min(wait, shortestPoll)
	}
	defer context.AfterFunc(ctx, s.conn.Close)()
	call := s.conn.Send(fetchRequest(due, s.share, wait), time.Now().Add(requestTimeout))
	answer, err := call.Result()
	defer call.Release()
	if err != nil {
		return err
	}
	resp := answer.(*kmsg.FetchResponse)
	if err := wire.Error(resp.ErrorCode); err != nil {
		return err
	}
	return s.distribute(ctx, due, resp)
}

func fetchRequest(due []route, share int, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), 1, int32(max(responseBytes, share))
	req.IsolationLevel = readCommitted
	at := map[string]int{}
	for _, r := range due {
		i, ok := at[r.topic]
		if !ok {
			i, at[r.topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: r.topic})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = r.partition, r.epoch, r.next.Offset, int32(share)
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
	}
	return req
}

func (s *source) distribute(ctx context.Context, due []route, resp *kmsg.FetchResponse) error {
	answers := make(map[name]*kmsg.FetchResponseTopicPartition, len(due))
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answers[name{t.Topic, t.Partitions[i].Partition}] = &t.Partitions[i]
		}
	}
	now, largest := time.Now(), 0
	var wanting *Stream
	for _, r := range due {
		answer := answers[name{r.topic, r.partition}]
		if answer == nil {
			s.setBack(r, kafka.UnknownTopicOrPartition)
			continue
		}
		chunk, err := readChunk(answer, r.next)
		switch {
		case errors.Is(err, kafka.OffsetOutOfRange):
			if err := s.outOfRange(ctx, r); err != nil {
				return err
			}
		case err != nil:
			s.setBack(r, err)
		default:
			if r.answered(s.conn, now); chunk.Bytes > 0 {
				r.put(chunk, now)
				largest = max(largest, chunk.largest)
			} else if wanting == nil && r != due[0] && answer.LastStableOffset > r.next.Offset {
				wanting = r.Stream
			}
		}
	}
	s.largest = cmp.Or(largest, s.largest)
	// Only the first partition with data may exceed the byte limits. So one that they
	// kept out comes first next time, and otherwise each does in turn.
	if s.first++; wanting != nil {
		s.first = slices.IndexFunc(s.routes, func(r route) bool { return r.Stream == wanting })
	}
	return nil
}

func (s *source) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}
