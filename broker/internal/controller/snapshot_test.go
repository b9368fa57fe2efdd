package controller

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/broker/internal/disk"
)

func expectRoundTrip(t testing.TB, image *Image) {
	t.Helper()
	data, err := image.Snapshot()
	restored, bad := Restore(data)
	if err := errors.Join(err, bad); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(image, restored, cmp.AllowUnexported(Image{}), cmpopts.EquateEmpty()); diff != "" {
		t.Fatal(diff)
	}
}

// eventful has something in every field of an image.
func eventful(t *testing.T) *script {
	s := newScript(t, false)
	gone := s.image.NewTopicID()
	s.apply(Command{CreateTopic: &CreateTopic{Name: "gone", ID: gone, Partitions: 2}})
	s.apply(Command{DeleteTopic: &gone})
	s.apply(Command{CreateTopic: &CreateTopic{Name: OffsetsTopic, ID: s.image.NewTopicID(), Partitions: Shards, Settings: InternalSettings()}})
	s.fence(3, 2)
	s.restart(1, true)
	s.report(1, 7, 5, 0, 0, 2, 4)
	return s
}

func TestSnapshotHoldsTheWholeImage(t *testing.T) {
	expectRoundTrip(t, NewImage())
	expectRoundTrip(t, eventful(t).image)
}

func TestDeletedIDsAreKnownForEverInBoundedSpace(t *testing.T) {
	s := newScript(t, false)
	image, kept, late := s.image, s.image.NewTopicID(), s.image.NewTopicID()
	apply := func(c Command) {
		if err := image.Apply(1, c); err != nil {
			t.Fatal(err)
		}
	}
	apply(Command{CreateTopic: &CreateTopic{Name: "kept", ID: kept, Partitions: 1}})
	var ids []TopicID
	var behind *Image
	for range keptGraves + 10 {
		behind, ids = image.Clone(), append(ids, image.NewTopicID())
		apply(Command{CreateTopic: &CreateTopic{Name: "brief", ID: ids[len(ids)-1], Partitions: 1}})
		apply(Command{DeleteTopic: &ids[len(ids)-1]})
	}
	for i, id := range ids {
		if !image.Deleted(id) {
			t.Fatalf("topic %d is forgotten", i)
		}
	}
	if n := len(image.graves.Recent); n != keptGraves {
		t.Errorf("%d ids are kept", n)
	}
	if image.Deleted(kept) || image.Deleted(TopicID{}) || image.Deleted(NewImage().NewTopicID()) || behind.Deleted(image.NewTopicID()) {
		t.Error("an id counts as deleted that is in use, empty, of another cluster or yet to come")
	}
	apply(Command{CreateTopic: &CreateTopic{Name: "late", ID: late, Partitions: 1}})
	if image.Topics["late"] != nil {
		t.Error("a topic was created under an id that counts as deleted")
	}
	expectRoundTrip(t, image)
}

func FuzzCommand(f *testing.F) {
	id := PartitionID{Topic: TopicID{1}}
	for _, c := range []Command{
		{Register: &Register{Replaces: Registration{1, 1}, Incarnation: "x", Lossy: []PartitionID{id}, Address: Address{"::1", 9092}}},
		{Fence: &Registration{1, 1}},
		{Update: &Update{From: Registration{1, 1}, ISRs: []ISRChange{{id, 0, []Registration{{1, 1}}}}, Reports: []Report{{Partition: id}}, Failed: []PartitionID{id}}},
		{CreateTopic: &CreateTopic{Name: "x", Partitions: 2, Replicas: 2}},
		{AddPartitions: &AddPartitions{Topic: id.Topic, Total: 3}},
		{DeleteTopic: &id.Topic},
		{Configure: &Configure{Topic: id.Topic}},
		{Elect: &Elect{Unclean: true, Partitions: []Term{{id, 1}}}},
	} {
		data, err := Entry{Command: c}.Encode()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := Decode(data)
		if err != nil {
			return
		}
		s := &script{T: t, image: NewImage()}
		for node := range int32(3) {
			s.restart(node+1, true)
		}
		s.apply(Command{CreateTopic: &CreateTopic{Name: "orders", ID: id.Topic, Partitions: 1}})
		for node := range int32(4) {
			_ = s.try(entry.Command) // which may well be refused
			s.fence(node + 1)
		}
		expectRoundTrip(t, s.image)
	})
}

// FuzzSnapshot packs its input, as random bytes would seldom get past the checksum.
func FuzzSnapshot(f *testing.F) {
	partition := Partition{Replicas: []int32{1, 2}, ISR: []int32{1}, Leader: 1, Eligible: []int32{2}}
	seed, err := json.Marshal(snapshot{"c", map[int32]Broker{1: {Epoch: 1}}, []*Topic{{Name: "orders", Partitions: []Partition{partition}}}, graveyard{1, []TopicID{{1}}}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(`{"Brokers":null,"Topics":[null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := Restore(snapshotFormat.Seal(text)); err == nil && len(text) == 0 {
			t.Error("nothing passes for a snapshot")
		}
		var packed bytes.Buffer
		w, err := flate.NewWriter(&packed, flate.NoCompression)
		if _, failure := io.Copy(w, bytes.NewReader(text)); errors.Join(err, failure, w.Close()) != nil {
			t.Fatal("cannot pack")
		}
		image, err := Restore(snapshotFormat.Seal(packed.Bytes()))
		if err != nil {
			return
		}
		s := &script{T: t, image: image}
		for _, topic := range image.SortedTopics() {
			s.apply(Command{Elect: &Elect{Partitions: []Term{{PartitionID{Topic: topic.ID}, topic.Partitions[0].LeaderEpoch}}}})
		}
		s.restart(1, true)
		s.fence(1, 2)
		expectRoundTrip(t, s.image)
	})
}

func TestDamagedSnapshotIsRefused(t *testing.T) {
	data, err := eventful(t).image.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	for at := range data {
		damaged := bytes.Clone(data)
		damaged[at] ^= 1
		if _, err := Restore(damaged); !errors.Is(err, disk.ErrDamaged) {
			t.Fatalf("byte %d: %v", at, err)
		}
	}
}
