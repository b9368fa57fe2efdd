package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	hastyJVM = "-Xms512m -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"
	// A broker is let in at a heartbeat.
	hastySettings = "broker.heartbeat.interval.ms=100 controller.quorum.append.linger.ms=1"
)

func brokerStart(ctx context.Context, r *rig) (contest, error) {
	archive, err := r.archiveKafka(ctx)
	jvm := hastyJVM + " -Xshare:on -XX:SharedArchiveFile=" + archive
	peer := func(t kafkaTuning) trial {
		return func(ctx context.Context, _ run) ([]float64, error) {
			c, err := r.layKafka(t)
			if err != nil {
				return nil, err
			}
			return fromNothing(ctx, c)
		}
	}
	return contest{
		work: "three processes with empty folders, until a topic of 3 replicas is created and a record acknowledged by all; " +
			"Kafka has a class archive, and must format its folders",
		size: 1,
		ours: func(ctx context.Context, run run) ([]float64, error) {
			c, err := r.layOurs(true, run.profile)
			if err != nil {
				return nil, err
			}
			return fromNothing(ctx, c)
		},
		peer: r.searchKafka(peer,
			kafkaTuning{jvm, hastySettings + " controller.quorum.election.timeout.ms=300 controller.quorum.election.backoff.max.ms=100"},
			kafkaTuning{jvm, hastySettings}),
	}, err
}

// fromNothing starts c, stops it again, and returns the milliseconds until its first write.
func fromNothing(ctx context.Context, c *cluster) ([]float64, error) {
	took, err := firstWrite(ctx, c)
	return []float64{float64(took) / float64(time.Millisecond)}, errors.Join(err, c.stop())
}

func firstWrite(ctx context.Context, c *cluster) (time.Duration, error) {
	key, value := blankRecord()
	stamp(key, value, 0)
	began := time.Now()
	if err := c.start(ctx); err != nil {
		return 0, err
	}
	t, err := c.createTopic(ctx, 1)
	if err != nil {
		return 0, err
	}
	if err := c.admin.ProduceSync(ctx, &kgo.Record{Topic: t.name, Key: key, Value: value}).FirstErr(); err != nil {
		return 0, err
	}
	took := time.Since(began)
	return took, t.checkRecords(ctx, 1)
}
