package controller

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/cluster"
)

// maxUnpacked is above the size of a full cluster's image with every partition offline and reported on.
const maxUnpacked = 128 << 20

// snapshotFormat seals a snapshot as deflated JSON.
var snapshotFormat = disk.Format{Magic: "OWSN", Version: 1}

// snapshot is an Image without what can be derived.
type snapshot struct {
	ClusterID string
	Brokers   map[int32]Broker
	Topics    []*Topic
	Graves    graveyard
}

// Snapshot returns bytes that stand for all the commands behind the image.
func (m *Image) Snapshot() ([]byte, error) {
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.BestSpeed)
	if err == nil {
		err = errors.Join(json.NewEncoder(w).Encode(snapshot{m.ClusterID, m.Brokers, m.SortedTopics(), m.graves}), w.Close())
	}
	return snapshotFormat.Seal(packed.Bytes()), err
}

// Restore reads what Snapshot wrote.
func Restore(data []byte) (*Image, error) {
	m := NewImage()
	s := snapshot{Brokers: m.Brokers}
	packed, err := snapshotFormat.Unseal(data)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxUnpacked)).Decode(&s)
	}
	if err == nil && (s.Brokers == nil || len(s.Graves.Recent) > keptGraves) {
		err = disk.ErrDamaged
	}
	for i := 0; err == nil && i < len(s.Topics); i++ {
		err = m.restoreTopic(s.Topics[i])
	}
	if err != nil {
		return nil, fmt.Errorf("snapshot of the metadata: %w", err)
	}
	m.ClusterID, m.graves = s.ClusterID, s.Graves
	return m, nil
}

// restoreTopic checks what the other code takes for granted.
func (m *Image) restoreTopic(t *Topic) error {
	if t == nil || m.Topics[t.Name] != nil || m.TopicByID(t.ID) != nil {
		return fmt.Errorf("a topic is missing or repeated: %w", disk.ErrDamaged)
	}
	if err := errors.Join(cluster.CheckTopicName(t.Name), m.checkRoom(len(t.Partitions))); err != nil {
		return err
	}
	for i, p := range t.Partitions {
		stranger := func(node int32) bool { return !slices.Contains(p.Replicas, node) }
		if len(p.Replicas) == 0 || p.Leader != NoLeader && stranger(p.Leader) || slices.ContainsFunc(p.ISR, stranger) {
			return fmt.Errorf("partition %d of %s has roles without replicas: %w", i, t.Name, disk.ErrDamaged)
		}
	}
	m.Topics[t.Name], m.names[t.ID] = t, t.Name
	m.partitions += len(t.Partitions)
	return nil
}
