package log

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
)

// What a cut sets aside is in files named <offset>[.tail].<stamp>.cut, where
// the stamp is its time in Unix nanoseconds. The broker never reads them.
const (
	asideSuffix = ".cut"
	// A log keeps the files of its latest keptCuts cuts, for asideLife.
	keptCuts  = 4
	asideLife = 30 * 24 * time.Hour
)

// listAside returns the names of the files set aside, by stamp, and those stamps in order.
func (l *Log) listAside() (names map[int64][]string, stamps []int64, err error) {
	all, err := l.fs.List(l.dir)
	names = map[int64][]string{}
	for _, name := range all {
		rest, aside := strings.CutSuffix(name, asideSuffix)
		if stamp, err := strconv.ParseInt(strings.TrimPrefix(path.Ext(rest), "."), 10, 64); aside && err == nil {
			names[stamp], stamps = append(names[stamp], name), append(stamps, stamp)
		}
	}
	slices.Sort(stamps)
	return names, slices.Compact(stamps), err
}

// beginCut chooses the suffix for a cut's files. One that failed half way goes on under the same.
func (l *Log) beginCut() error {
	if l.aside != "" {
		return nil
	}
	_, stamps, err := l.listAside()
	if err != nil {
		return err
	}
	stamp := time.Now().UnixNano()
	if n := len(stamps); n > 0 {
		stamp = max(stamp, stamps[n-1]+1)
	}
	l.aside = fmt.Sprint(".", stamp, asideSuffix)
	return nil
}

// PruneAside deletes the files that cuts set aside, but for recent ones.
func (l *Log) PruneAside(now time.Time) error {
	names, stamps, err := l.listAside()
	for i, stamp := range stamps {
		if len(stamps)-i > keptCuts || now.Sub(time.Unix(0, stamp)) > asideLife {
			for _, name := range names[stamp] {
				err = errors.Join(err, l.fs.Remove(path.Join(l.dir, name)))
			}
		}
	}
	return err
}

func (l *Log) copyTail(from int64, name string) error {
	size, err := l.active.Size()
	if err != nil || size <= from {
		return err
	}
	if err := disk.IgnoreMissing(l.fs.Remove(name)); err != nil { // of an attempt that failed later on
		return err
	}
	file, err := l.fs.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, 0), readable{io.NewSectionReader(l.active, from, size-from)})
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		err = errors.Join(err, l.fs.Remove(name))
	}
	return err
}

// readable ends where the disk stops giving bytes.
type readable struct{ io.Reader }

func (r readable) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}
