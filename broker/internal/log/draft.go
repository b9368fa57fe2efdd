package log

import (
	"bufio"
	"errors"
	"io"
	"math"
	"path"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// draft is a compacted segment in the making.
type draft struct {
	name    string
	file    disk.File
	out     *bufio.Writer
	segment *segment
	// The offsets from gapStart up to gapEnd, all of gapEpoch, are gone and have no filler yet.
	gapStart, gapEnd int64
	gapEpoch         int32
}

func newDraft(l *Log, base int64) (d *draft, err error) {
	d = &draft{name: path.Join(l.dir, "compacted.draft"), segment: newSegment(base)}
	if err = disk.IgnoreMissing(l.fs.Remove(d.name)); err == nil {
		d.file, err = l.fs.Create(d.name)
	}
	if err != nil {
		return nil, err
	}
	d.out, d.segment.Size = bufio.NewWriterSize(io.NewOffsetWriter(d.file, 0), 256<<10), disk.Overhead
	_, _ = d.out.Write(segmentFormat.Seal(nil)) // the buffer has room
	return d, nil
}

// add puts kept, which may be nil, in the place of b.
func (d *draft) add(b, kept record.Batch, aborts *Transaction) (err error) {
	if kept != nil || b.LeaderEpoch() != d.gapEpoch || b.EndOffset()-d.gapStart > math.MaxInt32 {
		err = d.closeGap()
	}
	if kept == nil {
		if d.gapStart == d.gapEnd {
			d.gapStart, d.gapEpoch = b.BaseOffset(), b.LeaderEpoch()
		}
		d.gapEnd = b.EndOffset()
		return err
	}
	return errors.Join(err, d.write(kept, aborts))
}

func (d *draft) closeGap() error {
	if d.gapStart == d.gapEnd {
		return nil
	}
	filler := record.Filler(d.gapStart, d.gapEnd, d.gapEpoch)
	d.gapStart = d.gapEnd
	return d.write(filler, nil)
}

func (d *draft) write(b record.Batch, aborts *Transaction) error {
	d.segment.add(b, aborts)
	record.FoldEpochs(b)
	defer record.FoldEpochs(b)
	_, err := d.out.Write(b)
	return err
}

func (d *draft) finish() error {
	return errors.Join(d.closeGap(), d.out.Flush(), d.file.Sync(), d.file.Close())
}
