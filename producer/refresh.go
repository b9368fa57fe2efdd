package producer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

const (
	firstPause   = 2 * time.Millisecond
	longestPause = 250 * time.Millisecond
	// metadataAge is how soon new partitions are noticed when nothing goes wrong.
	metadataAge = time.Minute

	firstPatience   = time.Second
	longestPatience = 32 * time.Second
)

// keepFresh reads the metadata again whenever a partition is in trouble, and
// then lets the paused ones retry. Its pauses are the back-off of all retries.
func (p *Producer) keepFresh() {
	pause := retry.New(firstPause, longestPause)
	routine := time.NewTicker(metadataAge)
	defer routine.Stop()
	var asker asker
	for {
		select {
		case <-p.wakeRefresh:
		case <-routine.C:
		case <-p.running.Done():
			return
		}
		if p.troubleIsNew() {
			pause.Reset()
		} else {
			// The broker that we asked last time may be the one that is cut off.
			p.cluster.Rotate()
		}
		if pause.Wait(p.running) != nil {
			return
		}
		p.reroute(asker.ask(p.running, p.refresh))
	}
}

func (p *Producer) troubleIsNew() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.partitions, func(part *partition) bool { return part.phase == paused && part.retries == 1 })
}

func (p *Producer) refresh(ctx context.Context) error {
	names := slices.Collect(maps.Keys(*p.topics.Load()))
	if len(names) == 0 {
		return nil
	}
	if err := p.cluster.Refresh(ctx, names...); err != nil {
		return err
	}
	return p.identify(ctx)
}

func (p *Producer) reroute(refreshErr error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, t := range *p.topics.Load() {
		if known := p.cluster.Topic(name); known.Err == nil {
			p.adopt(t, known)
		} else if refreshErr == nil && errors.Is(known.Err, kafka.UnknownTopicOrPartition) {
			p.deny(t)
		} // of any other error the leaders that we have will tell too, and say whether to retry
	}
	for _, part := range p.partitions {
		if part.identity == noIdentity && refreshErr != nil {
			part.obstruct(refreshErr)
		}
		part.resume()
		p.settle(part)
	}
}

// identify gets a producer id if there is none yet, or if a partition has used
// up the epochs of the one that it had. Transactions get theirs from the session.
func (p *Producer) identify(ctx context.Context) error {
	p.mu.Lock()
	needed := p.identity == noIdentity ||
		slices.ContainsFunc(p.partitions, func(part *partition) bool { return part.identity == noIdentity })
	p.mu.Unlock()
	if !needed || p.session != nil {
		return nil
	}
	fresh, err := initIdentity(ctx, p.cluster, kmsg.NewPtrInitProducerIDRequest())
	if err != nil {
		return fmt.Errorf("get a producer id: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.identity = fresh
	for _, part := range p.partitions {
		if part.identity == noIdentity {
			part.identity = p.identity
		}
	}
	return nil
}

func initIdentity(ctx context.Context, broker kmsg.Requestor, req *kmsg.InitProducerIDRequest) (identity, error) {
	resp, err := req.RequestWith(ctx, broker)
	if err == nil {
		err = wire.Error(resp.ErrorCode)
	}
	if err != nil {
		return noIdentity, err
	}
	return newIdentity(resp.ProducerID, resp.ProducerEpoch)
}

func newIdentity(id int64, epoch int16) (identity, error) {
	if id < 0 || epoch < 0 {
		return noIdentity, fmt.Errorf("%w: id %d, epoch %d", wire.ErrMalformed, id, epoch)
	}
	return identity{id, epoch}, nil
}

// asker bounds questions to the cluster. A silent broker should cost little, yet
// a slow network must get through, so its patience doubles after each time-out.
type asker struct{ patience time.Duration }

func (a *asker) ask(ctx context.Context, question func(context.Context) error) error {
	a.patience = max(a.patience, firstPatience)
	ctx, cancel := context.WithTimeout(ctx, a.patience)
	defer cancel()
	start := time.Now()
	err := question(ctx)
	a.patience = min(2*time.Since(start), longestPatience)
	return err
}
