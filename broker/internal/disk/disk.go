// Package disk is the broker's view of a file system, small enough to simulate.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// FS holds one node's files. Names are slash-separated and relative to its
// root. A file's bytes outlive a power cut only after File.Sync, and its name
// only after SyncDir of its directory.
type FS interface {
	// Open opens a file that exists, for reading and writing.
	Open(name string) (File, error)
	// Create makes a file that does not exist yet.
	Create(name string) (File, error)
	Remove(name string) error
	// Rename moves a file within its directory, replacing any of that name.
	Rename(from, to string) error
	// Mkdir makes a directory unless it exists.
	Mkdir(name string) error
	// List returns the names in a directory, sorted. A missing one is empty.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
}

// File is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// Dir is the FS under a real directory. Only the owner may read what it creates.
type Dir string

func (d Dir) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

func (d Dir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Open implements FS.
func (d Dir) Open(name string) (File, error) { return d.open(name, 0) }

// Create implements FS.
func (d Dir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_EXCL) }

// Remove implements FS.
func (d Dir) Remove(name string) error { return os.Remove(d.path(name)) }

// Rename implements FS.
func (d Dir) Rename(from, to string) error { return os.Rename(d.path(from), d.path(to)) }

// Mkdir implements FS.
func (d Dir) Mkdir(name string) error {
	if err := os.Mkdir(d.path(name), 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// List implements FS.
func (d Dir) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(d.path(dir))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, IgnoreMissing(err)
}

// SyncDir implements FS.
func (d Dir) SyncDir(dir string) error {
	if runtime.GOOS == "windows" { // which cannot sync a directory, and journals names by itself
		return nil
	}
	f, err := os.Open(d.path(dir))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MakeDir creates a directory and its missing parents, durably.
func MakeDir(path string) (Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return Dir(path), err
	}
	parent, err := MakeDir(filepath.Dir(path))
	if err == nil {
		err = parent.Mkdir(filepath.Base(path))
	}
	if err == nil {
		err = parent.SyncDir(".")
	}
	return Dir(path), err
}

// IgnoreMissing returns err unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
