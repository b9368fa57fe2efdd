package producer

// GroupOffsets is what a member of a consumer group has finished, for a
// transaction to commit. The coordinator refuses it unless the member still
// belongs to the group in that generation.
type GroupOffsets struct {
	GroupID    string
	MemberID   string // empty, with Generation -1, for a caller that is in no group
	InstanceID string // of a static member, or empty
	Generation int32
	Offsets    []Offset
}

// Offset is where a group is to resume in one partition.
type Offset struct {
	Topic       string
	Partition   int
	Offset      int64 // of the next message to read
	LeaderEpoch int32 // of the last message read, or -1
	Metadata    string
}
