package controller

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// keptGraves is how many of the topics deleted last are remembered by id.
const keptGraves = MaxPartitions

// graveyard tells the ids of deleted topics from those that an image has yet to
// hear of, in bounded space. An id says how many topics had been deleted when it
// was made, and no topic is created under one from more than keptGraves
// deletions ago. So an id that old is either in use or never will be again.
//
//	0 random  8 bytes
//	8 CRC-32  uint32  of the cluster's id
//	12 deletions uint32
type graveyard struct {
	Deletions uint32
	// Recent is shared between images, and replaced rather than changed.
	Recent []TopicID
}

// NewTopicID returns an id for a topic that is about to be created.
func (m *Image) NewTopicID() TopicID {
	id := NewTopicID()
	binary.BigEndian.PutUint32(id[8:], m.clusterMark())
	binary.BigEndian.PutUint32(id[12:], m.graves.Deletions)
	return id
}

func (m *Image) clusterMark() uint32 { return crc32.ChecksumIEEE([]byte(m.ClusterID)) }

// Deleted reports whether no topic has that id, or ever will. That can also be so
// because the metadata was restored from before the topic's time.
func (m *Image) Deleted(id TopicID) bool {
	if _, exists := m.names[id]; exists {
		return false
	}
	old := uint64(binary.BigEndian.Uint32(id[12:]))+keptGraves < uint64(m.graves.Deletions)
	return old && binary.BigEndian.Uint32(id[8:]) == m.clusterMark() || m.Buried(id)
}

// Buried reports whether the topic's deletion is on record, as the latest are.
func (m *Image) Buried(id TopicID) bool { return slices.Contains(m.graves.Recent, id) }

// bury notes that a topic has been deleted.
func (m *Image) bury(id TopicID) {
	recent := m.graves.Recent
	m.graves = graveyard{m.graves.Deletions + 1, slices.Concat(recent[max(0, len(recent)+1-keptGraves):], []TopicID{id})}
}
