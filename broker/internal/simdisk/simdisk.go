// Package simdisk is a disk that can lose power, fill up, fail and lag. It keeps
// its files on a medium, real or in memory, and remembers what has not been synced.
package simdisk

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
)

// ErrDetached is what a killed process gets from its disk.
var ErrDetached = errors.New("simulated disk is detached")

// Unlimited is the room on a disk that never fills.
const Unlimited = 1 << 62

// Disk is safe for concurrent use.
type Disk struct {
	medium   disk.FS
	realSync bool
	refusals atomic.Int64

	mu      sync.Mutex
	random  *rand.Rand
	mounted *mount
	fail    func(op Op, name string) error
	room    int64
	lag     Lag
	newLag  chan struct{}
	// inodes has what each name that was used now stands for.
	inodes  map[string]*inode
	changes []change // not synced yet, oldest first
}

// New simulates a disk over medium, whose present contents count as synced.
// With realSync, syncs reach the medium as well.
func New(medium disk.FS, realSync bool, seed uint64) *Disk {
	return &Disk{
		medium: medium, realSync: realSync, random: rand.New(rand.NewPCG(seed, 0)),
		room: Unlimited, newLag: make(chan struct{}), inodes: map[string]*inode{},
	}
}

// Mount returns the disk for a new process, and detaches it from the last.
func (d *Disk) Mount() disk.FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted = &mount{d}
	return d.mounted
}

// Detach fails all further use by the present process, as if it were killed.
// What it wrote stays, synced or not.
func (d *Disk) Detach() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted = nil
}

// Op is a use of the disk that can be made to fail.
type Op int

// The operations.
const (
	Read Op = iota
	Write
	Sync
	// Change truncates, creates, renames or removes.
	Change
	SyncDir
)

// Fail has fail, unless it is nil, asked before each operation. Its error is the
// operation's. It may be called concurrently, and may itself use the Disk.
func (d *Disk) Fail(fail func(op Op, name string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fail = fail
}

// Limit leaves room for that many more bytes, and for what is freed later. A write
// that needs more is cut short with ENOSPC. Without any room, no file can be made.
func (d *Disk) Limit(room int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = room
}

// Refusals counts the operations that have failed because of Fail or Limit.
func (d *Disk) Refusals() int64 { return d.refusals.Load() }

func (d *Disk) refuse(err error) error {
	d.refusals.Add(1)
	return err
}

func (d *Disk) noRoom(op, name string) error {
	return d.refuse(&fs.PathError{Op: op, Path: name, Err: syscall.ENOSPC})
}

// Lag is how long a node's replicas are held up.
type Lag struct {
	// Fetch is waited before each fetch from a leader, and Sync before each round of syncs.
	Fetch, Sync time.Duration
}

// SetLag also releases those who wait under the last one.
func (d *Disk) SetLag(lag Lag) {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.newLag)
	d.lag, d.newLag = lag, make(chan struct{})
}

func (d *Disk) wait(ctx context.Context, pick func(Lag) time.Duration) {
	d.mu.Lock()
	delay, released := pick(d.lag), d.newLag
	d.mu.Unlock()
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-released:
		case <-ctx.Done():
		}
	}
}

// Files lists the files under dir, at any depth.
func (d *Disk) Files(dir string) (files []string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	err = d.walk(dir, func(name string, isDir bool) error {
		if !isDir {
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

// Rot inverts one byte of a file, synced or not. pick is given the file's bytes
// and returns which, or a negative number for none.
func (d *Disk) Rot(name string, pick func(content []byte) int) (rotted bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	content, err := disk.ReadAll(d.medium, name)
	if err != nil {
		return false, err
	}
	at := pick(content)
	if at < 0 {
		return false, nil
	}
	f, err := d.medium.Open(name)
	if err != nil {
		return false, err
	}
	_, err = f.WriteAt([]byte{^content[at]}, int64(at))
	return true, errors.Join(err, f.Close())
}

// Wipe detaches the disk and empties it.
func (d *Disk) Wipe() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted, d.changes = nil, nil
	clear(d.inodes)
	return d.empty(".")
}

func (d *Disk) empty(dir string) error {
	return d.walk(dir, func(name string, _ bool) error { return d.medium.Remove(name) })
}

// walk visits all that is under dir, and a directory after its contents.
func (d *Disk) walk(dir string, visit func(name string, isDir bool) error) error {
	names, err := d.medium.List(dir)
	for i := 0; i < len(names) && err == nil; i++ {
		name := path.Join(dir, names[i])
		isDir := d.isDir(name)
		if isDir {
			err = d.walk(name, visit)
		}
		err = errors.Join(err, visit(name, isDir))
	}
	return err
}

// isDir tells of a name that exists.
func (d *Disk) isDir(name string) bool {
	_, err := d.medium.List(name)
	return err == nil
}
