package differential_test

import "github.com/twmb/franz-go/pkg/kmsg"

// The times that stand for places in a log.
const latest, earliest, newestRecord = -1, -2, -3

const readUncommitted, readCommitted = 0, 1

// offset is negative while the partition is not served.
func (s *session) offset(p partition, time int64) int64 {
	return s.offsetUnder(readUncommitted, p, time)
}

func (s *session) offsetUnder(isolation int8, p partition, time int64) int64 {
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: isolation, TimeoutMillis: timeoutMillis, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: p.topic.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: time}},
	}}}
	return s.peek(p.leader(), req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
}

// drawOffset mostly falls within the log.
func (s *session) drawOffset(p partition) int64 {
	if !p.exists() {
		return 0
	}
	start, end := s.offset(p, earliest), s.offset(p, latest)
	return mostly(s, pick(s, start, max(start, end-6), start+s.rng.Int64N(end-start+1)), start-1, end, end+1, end+100, -1, -2)
}

func (s *session) drawLeaderEpoch() int32 { return mostly(s, pick[int32](s, -1, 0), 1, 7, -2) }

func (s *session) fetchTopic(p partition) kmsg.FetchRequestTopic {
	want := kmsg.NewFetchRequestTopicPartition()
	want.Partition, want.FetchOffset, want.CurrentLeaderEpoch = p.index, s.drawOffset(p), s.drawLeaderEpoch()
	want.PartitionMaxBytes = mostly(s, pick(s, 1<<20, 1<<20, s.rng.Int32N(600)), 0, 1, -1)
	want.LastFetchedEpoch = mostly[int32](s, -1, 0, 3)
	return kmsg.FetchRequestTopic{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{want}}
}

func (s *session) fetch() {
	p := s.drawPartition()
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{s.fetchTopic(p)}
	req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = pick[int8](s, readUncommitted, readCommitted), pick[int32](s, 0, 1), mostly[int32](s, 0, 5, -1)
	req.MaxBytes = mostly[int32](s, 8<<20, 0, 1)
	if other, ok := s.companion(p); ok {
		req.Topics = append(req.Topics, s.fetchTopic(other))
	} else if s.chance(20) {
		// Kafka spends a limit on cut batches too, which a second partition would feel.
		req.MaxBytes = s.rng.Int32N(600)
	}
	if s.odd(12, "session") {
		req.SessionID, req.SessionEpoch = pick[int32](s, 0, 12345), pick[int32](s, -1, 0, 3)
	}
	node := s.aimAt(p)
	if opened := s.ask(node, req).(*kmsg.FetchResponse).SessionID; opened != 0 {
		closing := kmsg.NewPtrFetchRequest()
		closing.SessionID = opened
		s.peek(node, closing)
	}
}

func (s *session) listOffsets() {
	p := s.drawPartition()
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: pick[int8](s, readUncommitted, readCommitted), TimeoutMillis: timeoutMillis}
	ask := func(p partition) {
		time := mostly(s, pick(s, latest, earliest, newestRecord, s.dawn+s.rng.Int64N(timeSpan+200)), 0, s.dawn+1e10, -4, -5, -9)
		if time == newestRecord && p.exists() && s.offset(p, earliest) > 0 {
			s.notes = append(s.notes, "newest record after a deletion")
		}
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{
			Partition: p.index, CurrentLeaderEpoch: s.drawLeaderEpoch(), Timestamp: time,
		}}})
	}
	ask(p)
	if other, ok := s.companion(p); ok {
		ask(other)
	} else if s.odd(4, "named twice") {
		ask(p)
	}
	s.ask(s.aimAt(p), req)
}

func (s *session) offsetForLeaderEpoch() {
	p := s.drawPartition()
	s.ask(s.aimAt(p), &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic:      p.topic.name,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: s.drawLeaderEpoch(), LeaderEpoch: pick[int32](s, 0, 0, -1, 2)}},
	}}})
}

func (s *session) deleteRecords() {
	p := s.drawPartition()
	before := s.drawOffset(p)
	if p.exists() && before >= latest && before <= s.offset(p, latest) {
		// Kafka drops an emptied segment when it likes, and its stable offset can fall behind a start within a transaction.
		if stable := s.offsetUnder(readCommitted, p, latest); before == latest || before >= stable {
			before = max(0, stable-1)
		}
	}
	s.ask(s.aimAt(p), &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.topic.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: before}},
	}}})
}
