package simdisk

import (
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"syscall"

	"github.com/onceward/onceward/broker/internal/disk"
)

// memory is a medium that answers as a directory on Linux does.
type memory struct {
	mu   sync.Mutex
	dirs map[string]map[string]*memoryFile // nil for an entry that is a directory
}

// NewMemory returns an empty medium that needs no files.
func NewMemory() disk.FS { return &memory{dirs: map[string]map[string]*memoryFile{".": {}}} }

// at runs act on the directory that holds name.
func (m *memory) at(op, name string, act func(dir map[string]*memoryFile, base string) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := fs.ErrNotExist
	if dir := m.dirs[path.Dir(name)]; dir != nil {
		err = act(dir, path.Base(name))
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (m *memory) Open(name string) (f disk.File, err error) {
	err = m.at("open", name, func(dir map[string]*memoryFile, base string) error {
		found, ok := dir[base]
		switch {
		case !ok:
			return fs.ErrNotExist
		case found == nil:
			return syscall.EISDIR
		}
		f = found
		return nil
	})
	return f, err
}

func (m *memory) Create(name string) (f disk.File, err error) {
	err = m.at("create", name, func(dir map[string]*memoryFile, base string) error {
		if _, ok := dir[base]; ok {
			return fs.ErrExist
		}
		dir[base] = &memoryFile{}
		f = dir[base]
		return nil
	})
	return f, err
}

func (m *memory) Remove(name string) error {
	return m.at("remove", name, func(dir map[string]*memoryFile, base string) error {
		if _, ok := dir[base]; !ok {
			return fs.ErrNotExist
		}
		if len(m.dirs[name]) > 0 {
			return syscall.ENOTEMPTY
		}
		delete(dir, base)
		delete(m.dirs, name)
		return nil
	})
}

func (m *memory) Rename(from, to string) error {
	return m.at("rename", from, func(dir map[string]*memoryFile, base string) error {
		f := dir[base]
		if f == nil {
			return fs.ErrNotExist
		}
		delete(dir, base)
		dir[path.Base(to)] = f
		return nil
	})
}

func (m *memory) Mkdir(name string) error {
	return m.at("mkdir", name, func(dir map[string]*memoryFile, base string) error {
		if _, ok := dir[base]; !ok {
			dir[base], m.dirs[name] = nil, map[string]*memoryFile{}
		}
		return nil
	})
}

func (m *memory) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dirs[path.Dir(dir)][path.Base(dir)] != nil {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: syscall.ENOTDIR}
	}
	return slices.Sorted(maps.Keys(m.dirs[dir])), nil
}

func (*memory) SyncDir(string) error { return nil }

type memoryFile struct {
	mu      sync.Mutex
	content []byte
}

func (f *memoryFile) ReadAt(p []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := copy(p, f.content[min(at, int64(len(f.content))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memoryFile) WriteAt(p []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resize(max(int64(len(f.content)), at+int64(len(p))))
	return copy(f.content[at:], p), nil
}

func (f *memoryFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resize(size)
	return nil
}

func (f *memoryFile) resize(size int64) {
	f.content = append(f.content, make([]byte, max(0, size-int64(len(f.content))))...)[:size]
}

func (f *memoryFile) Size() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return int64(len(f.content)), nil
}

func (*memoryFile) Sync() error  { return nil }
func (*memoryFile) Close() error { return nil }
