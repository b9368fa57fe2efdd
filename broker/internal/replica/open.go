package replica

import (
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/broker/internal/log"
)

// concurrentOpens keeps the disk busy with reads and syncs, while each takes a buffer of up to a batch.
const concurrentOpens = 8

// openLogs makes a replica for each of dirs that is named like a log. After an error none is left open.
func (s *Set) openLogs(dirs []string, floors map[string]int64) error {
	for _, dir := range dirs {
		id, ours := parseDirName(dir)
		if !ours {
			continue
		}
		if other := s.partitions[id]; other != nil {
			return fmt.Errorf("%s and %s claim the same partition: move one away", other.dir, dir)
		}
		s.partitions[id] = &Partition{set: s, id: id, dir: dir, floor: floors[dir]}
	}
	var opening errgroup.Group
	opening.SetLimit(concurrentOpens)
	for _, p := range s.partitions {
		opening.Go(func() (err error) {
			if p.log, err = log.Open(s.FS, p.dir, s.SegmentBytes); err == nil {
				p.hw = max(p.log.Start(), min(p.floor, p.log.End()))
			}
			return err
		})
	}
	err := opening.Wait()
	for _, p := range s.partitions {
		if err != nil && p.log != nil {
			err = errors.Join(err, p.log.Close())
		}
	}
	return err
}
