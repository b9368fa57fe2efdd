package simdisk

import (
	"errors"
	"io/fs"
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
func withFile(t *testing.T, seed uint64) (*Disk, disk.FS, disk.File) {
	d := New(disk.Dir(t.TempDir()), false, seed)
	m := d.Mount()
	f, err := m.Create("a")
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	must(t, write(f, "synced", 0), f.Sync(), m.SyncDir("."))
	return d, m, f
}

func TestPowerLossUndoesWhatWasNotSynced(t *testing.T) {
	for name, change := range map[string]func(disk.FS, disk.File) error{
		"overwrite": func(_ disk.FS, f disk.File) error { return write(f, "OVERWRITTEN", 2) },
		"truncate":  func(_ disk.FS, f disk.File) error { return errors.Join(f.Truncate(1), write(f, "x", 1)) },
		"remove":    func(m disk.FS, _ disk.File) error { return m.Remove("a") },
		"rename":    func(m disk.FS, _ disk.File) error { return m.Rename("a", "b") },
		"mkdir":     func(m disk.FS, _ disk.File) error { return errors.Join(m.Mkdir("b"), m.SyncDir("b")) },
		"replace": func(m disk.FS, _ disk.File) error {
			f, err := m.Create("b")
			return errors.Join(err, write(f, "new", 0), f.Sync(), f.Close(), m.Rename("b", "a"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, m, f := withFile(t, 1)
			must(t, change(m, f), d.LosePower())
			m = d.Mount()
			if got, err := disk.ReadAll(m, "a"); string(got) != "synced" {
				t.Errorf("a holds %q, %v", got, err)
			}
			if _, err := m.Open("b"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("b is still there: %v", err)
			}
		})
	}
}

func TestUnsyncedTailIsLostOrTorn(t *testing.T) {
	const whole = "synced and more"
	outcomes := map[string]bool{}
	for seed := range uint64(20) {
		d, _, f := withFile(t, seed)
		must(t, write(f, " and more", 6), d.LosePower())
		got, err := disk.ReadAll(d.Mount(), "a")
		if err != nil || len(got) < 6 || len(got) >= len(whole) || string(got) != whole[:len(got)] {
			t.Fatalf("seed %d: %q, %v", seed, got, err)
		}
		outcomes[string(got)] = true
	}
	if !outcomes["synced"] || len(outcomes) < 2 {
		t.Errorf("outcomes: %v", outcomes)
	}
}

func TestKilledProcessKeepsItsWritesAndMakesNoMore(t *testing.T) {
	d, m, f := withFile(t, 1)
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
