package log

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/record"
)

// Arrival appends one large batch in pieces, so that it is never in memory as a
// whole. Until the last, what is written counts as a torn tail. Its methods change
// the log, and any other change between them ends it.
type Arrival struct {
	log     *Log
	segment *segment
	header  record.Batch
	pieces  record.Pieces
	written int
}

// Expect begins to append the batch of which first is the first piece, with at least the header. Write must follow with that piece.
func (l *Log) Expect(first []byte) (*Arrival, error) {
	size, err := record.Size(first)
	if err == nil && len(first) < record.HeaderSize {
		err = record.ErrShort
	}
	if err != nil {
		return nil, err
	}
	a := &Arrival{log: l, header: append(record.Batch(nil), first[:record.HeaderSize]...)}
	end, epoch, err := l.tip()
	if err == nil {
		err = l.continues(a.header, end, epoch)
	}
	if err == nil {
		err = l.makeRoom(l.segmentBytes.Load() - int64(size))
	}
	if err != nil {
		return nil, err
	}
	a.pieces.Begin(a.header, size)
	l.mu.Lock()
	defer l.mu.Unlock()
	a.segment, l.arriving, l.flaw = l.segments[len(l.segments)-1], a, Torn
	return a, nil
}

// Write takes the piece that begins at bytes into the batch. With the last, the batch is verified and joins the log.
// Its error is ErrMoved if the log has changed since Expect, or a piece was left out.
func (a *Arrival) Write(piece []byte, at int) error {
	l := a.log
	if !a.current() || at != a.written {
		return ErrMoved
	}
	body := piece[max(0, record.HeaderSize-at):]
	if len(body) > a.pieces.Left() {
		return fmt.Errorf("%w: bytes follow its end", record.ErrCorrupt)
	}
	err := a.pieces.Add(body)
	// The history needs a marker's record. Before the last piece, the sender may yet find the header damaged and break off.
	if err == nil && a.pieces.Left() == 0 && a.header.Control() {
		err = fmt.Errorf("%w: a marker of %d bytes", record.ErrCorrupt, at+len(piece))
	}
	if err == nil && at == 0 {
		err = writeBatches(l.active, piece, a.segment.Size)
	} else if err == nil {
		_, err = l.active.WriteAt(piece, a.segment.Size+int64(at))
	}
	if err != nil {
		return fmt.Errorf("append to %s: %w", l.dir, err)
	}
	if a.written += len(piece); a.pieces.Left() > 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arriving, l.flaw = nil, None
	l.admit(a.header, time.Now())
	return nil
}

// Abandon cuts off what was written of a batch that is not whole. If that fails, the next append does.
func (a *Arrival) Abandon() {
	if a.current() {
		_ = a.log.cut(false)
	}
}

func (a *Arrival) current() bool {
	l := a.log
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arriving == a && l.broken == nil
}
