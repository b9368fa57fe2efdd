package simdisk

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/broker/internal/disk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(f disk.File, text string, at int64) error {
	_, err := f.WriteAt([]byte(text), at)
	return err
}

// withFile returns a disk on which "a" durably holds "synced".
func withFile(t *testing.T, medium disk.FS, seed uint64) (*Disk, disk.FS, disk.File) {
	d := New(medium, false, seed)
	m := d.Mount()
	f, err := m.Create("a")
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	must(t, write(f, "synced", 0), f.Sync(), m.SyncDir("."))
	return d, m, f
}

func create(m disk.FS, name, text string) error {
	f, err := m.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(write(f, text, 0), f.Sync(), f.Close())
}

// outcomes returns the states in which power cuts leave the disk after a change.
// The first few seeds must leave a real directory as they leave the memory.
func outcomes(t *testing.T, change func(disk.FS, disk.File) error) []string {
	cut := func(medium disk.FS, seed uint64) string {
		d, m, f := withFile(t, medium, seed)
		must(t, change(m, f), d.LosePower())
		files, err := d.Files(".")
		must(t, err)
		for i, name := range files {
			content, err := disk.ReadAll(medium, name)
			must(t, err)
			files[i] += "=" + string(content)
		}
		return strings.Join(files, " ")
	}
	var found []string
	for seed := range uint64(200) {
		found = append(found, cut(NewMemory(), seed))
		if seed >= 10 {
			continue
		}
		if got := cut(disk.Dir(t.TempDir()), seed); got != found[seed] {
			t.Errorf("seed %d leaves %q in a directory, and %q in memory", seed, got, found[seed])
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestPowerLossKeepsAnyPartOfWhatWasNotSynced(t *testing.T) {
	for name, c := range map[string]struct {
		change func(disk.FS, disk.File) error
		want   []string
	}{
		"append":    {func(_ disk.FS, f disk.File) error { return write(f, "123", 6) }, []string{"a=synced", "a=synced\x00", "a=synced\x00\x00", "a=synced1", "a=synced12"}},
		"overwrite": {func(_ disk.FS, f disk.File) error { return write(f, "NC", 2) }, []string{"a=syNCed", "a=synced"}},
		"truncate":  {func(_ disk.FS, f disk.File) error { return f.Truncate(1) }, []string{"a=s", "a=synced"}},
		"remove":    {func(m disk.FS, _ disk.File) error { return m.Remove("a") }, []string{"", "a=synced"}},
		"rename":    {func(m disk.FS, _ disk.File) error { return m.Rename("a", "b") }, []string{"a=synced", "b=synced"}},
		"two names": {
			func(m disk.FS, _ disk.File) error { return errors.Join(create(m, "b", "new"), m.Remove("a")) },
			[]string{"", "a=synced", "a=synced b=new", "b=new"},
		},
		"replace": {
			func(m disk.FS, _ disk.File) error { return errors.Join(create(m, "b", "new"), m.Rename("b", "a")) },
			[]string{"a=new", "a=synced", "a=synced b=new"},
		},
		"directory": {
			func(m disk.FS, _ disk.File) error {
				return errors.Join(m.Mkdir("d"), create(m, "d/b", "new"), m.SyncDir("d"))
			},
			[]string{"a=synced", "a=synced d/b=new"},
		},
		"all synced": {
			func(m disk.FS, f disk.File) error {
				return errors.Join(write(f, "!", 6), f.Sync(), m.Rename("a", "b"), m.SyncDir("."))
			},
			[]string{"b=synced!"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := outcomes(t, c.change); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestLaterSectorCanOutliveAnEarlier(t *testing.T) {
	got := outcomes(t, func(_ disk.FS, f disk.File) error { return write(f, strings.Repeat("x", 3*sector), 6) })
	if !slices.ContainsFunc(got, func(state string) bool { return strings.Contains(state, "\x00x") }) {
		t.Error("no power cut left a hole")
	}
}

func TestFullDiskCutsAWriteShortUntilRoomIsFreed(t *testing.T) {
	d, m, f := withFile(t, NewMemory(), 1)
	d.Limit(2)
	n, err := f.WriteAt([]byte("1234"), 6)
	for _, err := range []error{err, create(m, "b", ""), m.Mkdir("d")} {
		if n != 2 || !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("wrote %d bytes, then %v", n, err)
		}
	}
	must(t, write(f, "over", 0), m.Remove("a"), create(m, "b", "12345678"))
}

func TestKilledProcessKeepsItsWritesAndMakesNoMore(t *testing.T) {
	d, m, f := withFile(t, NewMemory(), 1)
	must(t, write(f, "!", 6))
	d.Detach()
	for _, err := range []error{write(f, "?", 7), f.Sync(), f.Truncate(0), m.Remove("a")} {
		if !errors.Is(err, ErrDetached) {
			t.Errorf("after Detach: %v", err)
		}
	}
	if got, err := disk.ReadAll(d.Mount(), "a"); string(got) != "synced!" {
		t.Errorf("a holds %q, %v", got, err)
	}
}
