package replica

import (
	"errors"

	"github.com/onceward/onceward/broker/internal/log"
)

// Stream is batches that a Read has left on disk. They are the bytes that the
// log held at that Read, or an error, whoever leads by the time they are read.
type Stream struct {
	*log.Stretch
	partition *Partition
	// wary is set for a consumer, which may use what it gets unchecked. A follower waits for whole batches.
	wary bool
}

// Read gives the next piece, while Left is above 0. buf must have room for a
// batch's header. Damage fails the replica, as in Partition.Read.
func (s Stream) Read(buf []byte) (int, error) {
	n, err := s.Next(buf, s.wary)
	if err == nil || errors.Is(err, log.ErrMoved) {
		return n, err
	}
	s.partition.mu.Lock()
	defer s.partition.mu.Unlock()
	return 0, s.partition.storageError(err)
}

// gather fills in the batches for f, up to out.UpTo.
func (p *Partition) gather(f Fetch, out *Fetched, streams bool) (err error) {
	var stretch *log.Stretch
	if streams && f.Committed {
		stretch, out.Aborted, err = p.log.LocateCommitted(f.Offset, out.UpTo, f.MaxBytes, f.StreamAbove)
	} else if streams {
		stretch = p.log.Locate(f.Offset, out.UpTo, f.MaxBytes, f.StreamAbove)
	}
	switch {
	case stretch != nil:
		out.Stream = Stream{stretch, p, f.Follower == nil}
	case f.Committed:
		out.Batches, out.Aborted, err = p.log.ReadCommitted(f.Offset, out.UpTo, f.MaxBytes)
	default:
		out.Batches, err = p.log.Read(f.Offset, out.UpTo, f.MaxBytes)
	}
	return err
}

// Size is the length of the batches, in memory or not.
func (f *Fetched) Size() int {
	if f.Stream.Stretch != nil {
		return f.Stream.Size
	}
	return len(f.Batches)
}
