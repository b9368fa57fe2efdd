package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
)

// Overhead is what Seal adds to a body.
const Overhead = 12

var (
	// ErrDamaged means that bytes on disk are not those that were written.
	ErrDamaged = errors.New("damaged data")
	// ErrNewer means a file from a later release, which must be left alone.
	ErrNewer = errors.New("written by a newer Onceward")
)

// Format names a kind of file and the version of its layout. Sealed, a body is
//
//	0 CRC-32  uint32  of all that follows
//	4 magic   4 bytes
//	8 version uint32
//	12 body
type Format struct {
	Magic   string
	Version uint32
}

// Seal wraps body.
func (f Format) Seal(body []byte) []byte {
	buf := append(make([]byte, 4, Overhead+len(body)), f.Magic...)
	buf = append(binary.BigEndian.AppendUint32(buf, f.Version), body...)
	binary.BigEndian.PutUint32(buf, crc32.ChecksumIEEE(buf[4:]))
	return buf
}

// Unseal returns the body of what Seal made, or ErrDamaged or ErrNewer.
func (f Format) Unseal(buf []byte) ([]byte, error) {
	if len(buf) < Overhead || binary.BigEndian.Uint32(buf) != crc32.ChecksumIEEE(buf[4:]) || string(buf[4:8]) != f.Magic {
		return nil, ErrDamaged
	}
	if version := binary.BigEndian.Uint32(buf[8:]); version > f.Version {
		return nil, fmt.Errorf("%w: format version %d, and this release reads up to %d, so run a later one", ErrNewer, version, f.Version)
	}
	return buf[Overhead:], nil
}

// Write replaces a file durably. A power cut leaves the old body or the new.
func (f Format) Write(fs FS, name string, body []byte) error {
	draft := name + ".draft"
	if err := IgnoreMissing(fs.Remove(draft)); err != nil {
		return err
	}
	file, err := fs.Create(draft)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(f.Seal(body), 0)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = fs.Remove(draft) // which may be what fills the disk
		return err
	}
	if err := fs.Rename(draft, name); err != nil {
		return err
	}
	return fs.SyncDir(path.Dir(name))
}

// Read returns the body that Write stored.
func (f Format) Read(fs FS, name string) ([]byte, error) {
	buf, err := ReadAll(fs, name)
	if err != nil {
		return nil, err
	}
	body, err := f.Unseal(buf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return body, nil
}

// ReadAll returns a file's bytes.
func ReadAll(fs FS, name string) ([]byte, error) {
	file, err := fs.Open(name)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	buf := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(io.NewSectionReader(file, 0, size), buf)
	}
	return buf, errors.Join(err, file.Close())
}
