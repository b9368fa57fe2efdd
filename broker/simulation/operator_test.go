package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

const scratch = "scratch"

// operate creates a topic, writes to it and deletes it, over and over, until a round after the healing has worked.
func (l *life) operate() error {
	client, err := cluster.New(l.cluster.Addrs(), l.dialer)
	if err != nil {
		return err
	}
	defer client.Close()
	p, err := l.newProducer()
	if err != nil {
		return err
	}
	defer p.Close() //nolint:errcheck // Send has returned each failure
	for l.rest() {
		last := l.isHealed()
		ctx, cancel := context.WithTimeout(l.ctx, 3*time.Second)
		err := client.CreateTopic(ctx, scratch, 2)
		if err == nil {
			err = errors.Join(p.Send(ctx, kafka.Message{Topic: scratch, Value: []byte("note")}), deleteScratch(ctx, client))
		}
		if cancel(); err == nil && last {
			return nil
		}
		l.remark(l.name, fmt.Sprint("a round ends with ", err))
		client.Rotate()
		sleep(l.ctx, 300*ms)
	}
	return nil
}

func deleteScratch(ctx context.Context, client *cluster.Client) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.TopicNames, req.Topics = []string{scratch}, []kmsg.DeleteTopicsRequestTopic{{Topic: new(scratch)}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return wire.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
}

// tidy returns nil once no node has a file of a deleted topic.
func (w *world) tidy() error {
	for _, m := range w.machines {
		dirs, err := m.medium.List("topics")
		if err != nil {
			return err
		}
		for _, dir := range dirs {
			if strings.HasPrefix(dir, scratch) {
				return fmt.Errorf("%s still has %s", m.name, dir)
			}
		}
	}
	return nil
}
