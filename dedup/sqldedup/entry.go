package sqldedup

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
)

// standInPrefix begins the id under which a message with no usable id is parked.
const standInPrefix = "onceward:stand-in:"

// entry is a message on its way through the store.
type entry struct {
	message     *consumer.Message
	key         claimKey
	fingerprint dedup.Fingerprint
	// cause, if not nil, is why the message is to be parked instead of applied.
	cause error
	// mayBeCopy is true if that is because the store cannot tell whether it was applied.
	mayBeCopy bool
	// latest is the latest time among the messages with this id that were claimed with it.
	latest time.Time
	// These are of its row in onceward_parked, if it came from there. The revision
	// rises when the row is corrected, released or found to fail for good.
	seq, revision int64
	parkedAt      time.Time

	// For an EffectHandler: whether a call was begun before ours, whether ours
	// is announced, whether it has succeeded, and with what.
	mayHaveRun, announced, called bool
	result                        []byte
	// own, if not nil, is the message's context in a transaction that several workers share.
	own context.Context
}

// contentOf is what Config.Fingerprint gets. It has no Time, as copies differ in that.
func contentOf(m *consumer.Message) dedup.Request {
	return dedup.Request{Scope: m.FirstTopic(), ID: m.ID(), Key: m.Key, Payload: m.Value}
}

func (s *Store) newEntry(m *consumer.Message) *entry {
	request := contentOf(m)
	e := &entry{message: m, key: claimKey{request.Scope, m.ID()}}
	problem := m.IDError()
	if problem == nil {
		problem = limits.CheckBytes("id", len(m.ID()), dedup.MaxIDBytes)
	}
	if problem == nil {
		err := recovering("Config.Fingerprint", func() error {
			e.fingerprint = s.config.Fingerprint(request)
			return nil
		})
		if err != nil {
			e.fingerprint, e.cause = request.Fingerprint(), consumer.Permanent(err)
		}
		return e
	}
	// The stand-in makes a redelivery a duplicate, so that the message is parked
	// once. Time and content tell it from one at that place in a re-created topic.
	var place []byte
	for _, n := range []int64{int64(m.Partition), m.Offset, m.Time.UnixMilli()} {
		place = binary.BigEndian.AppendUint64(place, uint64(n))
	}
	e.fingerprint = dedup.FingerprintOf(place, []byte(m.ID()), m.Key, m.Value)
	e.key.id = standInPrefix + hex.EncodeToString(e.fingerprint[:])
	e.cause, e.mayBeCopy = consumer.Permanent(problem), true
	return e
}

// entry is p as it goes to its next attempt.
func (p Parked) entry() *entry {
	return &entry{
		message: consumer.NewMessage(p.Message, p.ID, p.Attempts+1), key: p.key,
		seq: p.Seq, revision: p.revision, parkedAt: p.ParkedAt,
	}
}

// asParked describes e, which has been parked with cause.
func (e *entry) asParked(cause error, attempts int) Parked {
	return Parked{
		Seq: e.seq, ID: shownID(e.key.id), Message: e.message.Message, Reason: string(reasonFor(cause)),
		Permanent: consumer.IsPermanent(cause), MayBeCopy: e.mayBeCopy, Attempts: attempts, ParkedAt: e.parkedAt, key: e.key,
	}
}

// shownID hides a stand-in from users.
func shownID(id string) string {
	if len(id) == len(standInPrefix)+hex.EncodedLen(len(dedup.Fingerprint{})) && strings.HasPrefix(id, standInPrefix) {
		return ""
	}
	return id
}

// keyHash names the messages that must stay in order with one another: those of
// one key of a topic, or those of one partition that have no key. Being a hash,
// it puts no limit on the size of keys.
type keyHash dedup.Fingerprint

func hashKey(m *consumer.Message) keyHash {
	if len(m.Key) == 0 {
		return keyHash(dedup.FingerprintOf([]byte(m.Topic), nil, binary.BigEndian.AppendUint32(nil, uint32(m.Partition))))
	}
	return keyHash(dedup.FingerprintOf([]byte(m.Topic), m.Key))
}

// logAbout warns of something that happened to e.
func (s *Store) logAbout(ctx context.Context, e *entry, what string, cause error) {
	s.config.Logger.WarnContext(ctx, what, "topic", e.key.scope, "partition", e.message.Partition,
		"offset", e.message.Offset, "id", shownID(e.key.id), "error", cause)
}
