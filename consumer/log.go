package consumer

import (
	"log/slog"
	"sync"
	"time"
)

const (
	retryNote      = "message failed and will be retried"
	parkFailedNote = "message could not be parked yet"
	parkedNote     = "message was parked"
	deadNote       = "message was sent to the dead-letter topic"

	// notesPerSecond keeps an outage, which fails every key at once, from flooding the log.
	notesPerSecond = 10
)

// note is a line for the log, gathered under the lock and written outside it.
type note struct {
	text    string
	message *Message
	attempt int
	err     error
}

func noteOf(m *Message, text string, err error) note { return note{text, m, m.attempt, err} }

// failureLog writes notes up to a rate, and says how many it left out.
type failureLog struct {
	logger *slog.Logger

	mu      sync.Mutex
	second  time.Time
	written int
	omitted int
}

func (l *failureLog) write(notes []note) {
	for _, n := range notes {
		logger := l.logger
		if n.text != parkedNote && n.text != deadNote {
			omitted, ok := l.allow(time.Now())
			if !ok {
				continue
			}
			if omitted > 0 {
				logger = logger.With("unlogged_failures", omitted)
			}
		}
		m := n.message
		logger.Warn(n.text, "topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "attempt", n.attempt, "error", n.err)
	}
}

func (l *failureLog) allow(now time.Time) (omitted int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.second) >= time.Second {
		l.second, l.written = now, 0
	}
	if l.written == notesPerSecond {
		l.omitted++
		return 0, false
	}
	l.written++
	omitted, l.omitted = l.omitted, 0
	return omitted, true
}
