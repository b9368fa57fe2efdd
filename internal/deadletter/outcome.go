package deadletter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/retry"
)

const (
	// ResolvedSuffix follows a dead-letter topic's name in that of the topic with its outcomes.
	ResolvedSuffix = ".onceward-resolved"
	recordVersion  = 1

	firstPause, longestPause = 5 * time.Millisecond, 500 * time.Millisecond
)

// Outcome is what a person has done with a letter.
type Outcome string

// The outcomes.
const (
	Waiting   Outcome = ""
	Retried   Outcome = "retried"
	Discarded Outcome = "discarded"
)

// record is the value that stands for a resolved letter, under the letter's place as its key.
type record struct {
	Version int     `json:"version"`
	Outcome Outcome `json:"outcome"`
	// These are for a person who reads the topic.
	Letter string `json:"letter"`
	ID     string `json:"id"`
}

// mark is what resolving needs of a letter.
type mark struct {
	ref       Ref
	place, id string
	// repeat means that its group has an earlier letter for the message, which the list shows in its stead.
	repeat bool
}

// outcomes has the resolved letters by place.
type outcomes map[string]Outcome

func (t *Topic) resolvedTopic() string { return t.config.Topic + ResolvedSuffix }

func (t *Topic) recordOf(l mark, outcome Outcome) (kafka.Message, error) {
	value, err := json.Marshal(record{recordVersion, outcome, l.ref.String(), fmt.Sprintf("%.255s", l.id)})
	return kafka.Message{Topic: t.resolvedTopic(), Key: []byte(l.place), Value: value}, err
}

// outcomesIfAny takes a missing topic for one in which nothing is resolved.
func (t *Topic) outcomesIfAny(ctx context.Context) (outcomes, error) {
	resolved, err := t.outcomes(ctx)
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		return nil, nil
	}
	return resolved, err
}

// awaitOutcomes is for a topic that exists, though a node may have yet to hear of it.
func (t *Topic) awaitOutcomes(ctx context.Context) (outcomes, error) {
	deadline := time.Now().Add(t.config.Timeout)
	for pause := retry.New(firstPause, longestPause); ; {
		resolved, err := t.outcomes(ctx)
		if !errors.Is(err, kafka.UnknownTopicOrPartition) || time.Now().After(deadline) || pause.Wait(ctx) != nil {
			return resolved, err
		}
	}
}

func (t *Topic) outcomes(ctx context.Context) (outcomes, error) {
	resolved := outcomes{}
	return resolved, t.scan(ctx, t.resolvedTopic(), func(m *consumer.Message) error {
		var r record
		if json.Unmarshal(m.Value, &r) != nil || r.Version != recordVersion || r.Outcome != Retried && r.Outcome != Discarded {
			return fmt.Errorf("topic %q, offset %d is not the record of a dead letter's outcome, in version %d: "+
				"use the release that wrote it, and keep other messages out of that topic", m.Topic, m.Offset, recordVersion)
		}
		resolved[string(m.Key)] = r.Outcome
		return nil
	})
}

// prepareResolved sees to it that the topic of outcomes exists, and is compacted. Its
// keys never repeat, so compaction keeps them whatever the cluster's retention.
func (t *Topic) prepareResolved(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.config.Timeout)
	defer cancel()
	for pause := retry.New(firstPause, longestPause); ; {
		switch settings, err := t.admin.TopicSettings(ctx, t.resolvedTopic()); {
		case err == nil && settings["cleanup.policy"].Value != "compact":
			return fmt.Errorf("topic %[1]q may forget what became of a letter, which could then be retried twice: "+
				"run onceward topic alter %[1]s --set cleanup.policy=compact --yes", t.resolvedTopic())
		case !errors.Is(err, kafka.UnknownTopicOrPartition):
			return err
		}
		// The node that was asked may have yet to hear of it.
		if err := t.createResolved(ctx); !errors.Is(err, kafka.TopicAlreadyExists) || pause.Wait(ctx) != nil {
			return err
		}
	}
}

// createResolved makes the topic of outcomes as safe as that of the letters.
func (t *Topic) createResolved(ctx context.Context) error {
	letters, err := t.admin.Topic(ctx, t.config.Topic)
	if err != nil {
		return err
	}
	settings, err := t.admin.TopicSettings(ctx, t.config.Topic)
	if err != nil {
		return err
	}
	return t.admin.CreateTopic(ctx, admin.NewTopic{
		Name: t.resolvedTopic(), Partitions: 1, Replicas: int16(len(letters.Partitions[0].Replicas)),
		Settings: map[string]string{
			"cleanup.policy": "compact", "unclean.leader.election.enable": "false", "min.insync.replicas": settings["min.insync.replicas"].Value,
		},
	})
}

// awaitVisible returns once readers get the stored record. A broker confirms a commit before that.
func (t *Topic) awaitVisible(ctx context.Context, stored kafka.Message) error {
	ctx, cancel := context.WithTimeout(ctx, t.config.Timeout)
	defer cancel()
	for pause := retry.New(firstPause, longestPause); ; {
		topics, err := t.admin.Topics(ctx, stored.Topic)
		t.admin.ReadOffsets(ctx, topics)
		if err == nil && len(topics) == 1 && stored.Partition < len(topics[0].Partitions) &&
			topics[0].Partitions[stored.Partition].LastStable > stored.Offset {
			return nil
		}
		if ended := pause.Wait(ctx); ended != nil {
			return fmt.Errorf("it is done, but the list may not show that yet: %w", errors.Join(err, ended))
		}
	}
}
