package simdisk

import (
	"errors"
	"maps"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
)

// sector is the unit in which a disk keeps or loses a write.
const sector = 512

// change is one step in a directory, which a power cut keeps or undoes as a whole.
type change []binding

// binding gives a name another meaning. Nil stands for none.
type binding struct {
	name     string
	was, now *inode
}

// LosePower detaches the disk and loses some of what was not synced. Any of the
// changes to a directory may stay, whatever their order, and so may any of a
// file's sectors. A file that grew loses at least its last byte.
func (d *Disk) LosePower() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted = nil
	defer clear(d.inodes)

	after := d.survivors()
	names := slices.Sorted(maps.Keys(after)) // which puts a directory before its contents
	var failures []error
	for _, name := range slices.Backward(names) {
		if now := d.inodes[name]; now != nil && !now.dir {
			var err error
			now.content, err = disk.ReadAll(d.medium, name)
			failures = append(failures, disk.IgnoreMissing(err), disk.IgnoreMissing(d.medium.Remove(name)))
		} else if now != nil && (after[name] == nil || !after[name].dir) {
			failures = append(failures, d.empty(name), disk.IgnoreMissing(d.medium.Remove(name)))
		}
	}
	for _, name := range names {
		failures = append(failures, disk.IgnoreMissing(d.restore(name, after[name]))) // its directory may be gone
	}
	return errors.Join(failures...)
}

// survivors decides what each name that is in doubt stands for after a power cut.
func (d *Disk) survivors() map[string]*inode {
	after := map[string]*inode{}
	for name, n := range d.inodes {
		if n.dirty {
			after[name] = n
		}
	}
	for _, c := range slices.Backward(d.changes) {
		for _, b := range c {
			after[b.name] = b.was
		}
	}
	keepsAny := map[string]bool{}
	for _, c := range d.changes {
		dir := path.Dir(c[0].name)
		if _, decided := keepsAny[dir]; !decided {
			keepsAny[dir] = d.random.IntN(3) > 0
		}
		if keepsAny[dir] && d.random.IntN(2) == 0 {
			for _, b := range c {
				after[b.name] = b.now
			}
		}
	}
	d.changes = nil
	return after
}

func (d *Disk) restore(name string, n *inode) error {
	if n == nil {
		return nil
	}
	if n.dir {
		return d.medium.Mkdir(name)
	}
	if n.dirty {
		n.content, n.dirty = n.tear(d.random), false
	}
	f, err := d.medium.Create(name)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(n.content, 0)
	return errors.Join(err, f.Close())
}

// tear returns the synced bytes, or those with the start of a later tail, or a mix of sectors.
func (n *inode) tear(random *rand.Rand) []byte {
	latest := n.content
	synced := make([]byte, n.syncedSize)
	copy(synced, latest)
	for _, old := range slices.Backward(n.replaced) {
		copy(synced[old.at:], old.bytes)
	}
	size, way := len(synced), random.IntN(3)
	switch {
	case way == 0:
		return synced
	case len(latest) > size:
		size += random.IntN(len(latest) - size)
	case random.IntN(2) == 0:
		size = len(latest)
	}
	torn := make([]byte, size)
	copy(torn, synced)
	for at := 0; at < min(size, len(latest)); at += sector {
		if way == 1 || random.IntN(2) == 0 {
			copy(torn[at:], latest[at:min(at+sector, len(latest))])
		}
	}
	return torn
}
