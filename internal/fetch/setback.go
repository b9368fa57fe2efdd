package fetch

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/wire"
)

// maxStrikes is how often in a row, over about a second, a partition may fail
// in a way that should be final. A deposed leader with a shorter log, or a bit
// flipped on the way, look the same and pass.
const maxStrikes = 9

// setBack rests a stream after a failure of its own, or ends it.
func (s *source) setBack(r route, err error) {
	if code, refused := errors.AsType[kafka.Error](err); !refused || code == kafka.InvalidMessage || !wire.Retriable(code) {
		if r.strikes++; r.strikes >= maxStrikes {
			r.end(err)
			return
		}
	}
	if r.setbacks++; r.setbacks == warnAfter {
		s.fetcher.config.Logger.Warn("cannot fetch a partition; still trying", "topic", r.topic, "partition", r.partition, "broker", s.node, "error", err)
	}
	r.heard = time.Time{}
	r.restTill = time.Now().Add(r.pause.NextBackOff())
	s.fetcher.stale.Raise()
}
