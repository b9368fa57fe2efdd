// Package peer defines the requests that only nodes send to each other. They
// travel in Kafka's frames, under keys that are not advertised.
package peer

import (
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/internal/wire"
)

// The keys, all at version 0 but for Fetch.
const (
	// RaftKey carries Raft messages, and is answered with nothing.
	RaftKey = wire.FirstPrivateKey + iota
	// RaftLogKey asks for a copy of the node's Raft log.
	RaftLogKey
	// FetchKey is a follower's Fetch.
	FetchKey
	// OriginKey is a Call with a controller.Term, for where the leader's log begins.
	OriginKey
	// EnrollKey is a Call to a transaction's coordinator, before a write.
	EnrollKey
	// MarkKey is a Call from that coordinator, to write markers.
	MarkKey
	// QuorumKey is a Call to the controller, for the state of the quorum.
	QuorumKey
	// AbortKey is a Call with a producer id, whose open transaction an operator wants aborted.
	AbortKey
	// CopyKey is a Call to any replica, for batches with which to mend a damaged log.
	CopyKey
	// GiveBackKey is a Call to a leader, with the terms that it is to end in favour of preferred replicas.
	GiveBackKey
)

// FetchVersion is the first that has both topic ids and the broker epoch.
const FetchVersion = 15

// Dial connects to a node.
type Dial func(ctx context.Context, node int32) (*wire.Conn, error)

// Fetch is Kafka's request under FetchKey, so that no client passes for a
// follower by setting a replica id.
type Fetch struct{ *kmsg.FetchRequest }

// NewFetch returns an empty Fetch.
func NewFetch() *Fetch {
	req := kmsg.NewPtrFetchRequest()
	req.Version = FetchVersion
	return &Fetch{req}
}

// Key returns FetchKey.
func (*Fetch) Key() int16 { return FetchKey }

// purgeTag is the tagged field of a Fetch answer that holds a log.Purge.
const purgeTag = 32000

// SetPurge tells a follower of the leader's compactions.
func SetPurge(answer *kmsg.FetchResponseTopicPartition, p log.Purge) {
	answer.UnknownTags.Set(purgeTag, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(p.Ripe)), uint64(p.Version)))
}

// PurgeOf returns what SetPurge set, or the zero value.
func PurgeOf(answer *kmsg.FetchResponseTopicPartition) (p log.Purge) {
	answer.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == purgeTag && len(value) == 16 {
			p = log.Purge{Ripe: int64(binary.BigEndian.Uint64(value)), Version: int64(binary.BigEndian.Uint64(value[8:]))}
		}
	})
	return p
}

// Blob is a request or response whose body only its two ends understand.
type Blob struct {
	Kind int16
	Body []byte
}

// Key returns Kind.
func (b *Blob) Key() int16 { return b.Kind }

// MaxVersion implements kmsg.Request and kmsg.Response.
func (*Blob) MaxVersion() int16 { return 0 }

// SetVersion implements kmsg.Request and kmsg.Response.
func (*Blob) SetVersion(int16) {}

// GetVersion implements kmsg.Request and kmsg.Response.
func (*Blob) GetVersion() int16 { return 0 }

// IsFlexible implements kmsg.Request and kmsg.Response.
func (*Blob) IsFlexible() bool { return false }

// AppendTo implements kmsg.Request and kmsg.Response.
func (b *Blob) AppendTo(dst []byte) []byte { return append(dst, b.Body...) }

// ReadFrom implements kmsg.Request and kmsg.Response.
func (b *Blob) ReadFrom(src []byte) error {
	b.Body = src
	return nil
}

// ResponseKind implements kmsg.Request.
func (b *Blob) ResponseKind() kmsg.Response { return &Blob{Kind: b.Kind} }

// RequestKind implements kmsg.Response.
func (b *Blob) RequestKind() kmsg.Request { return &Blob{Kind: b.Kind} }
