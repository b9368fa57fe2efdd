package embedded_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/node"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

var newSample = flag.String("sample", "", "a new file in which to save a cluster's folder in today's formats")

// sample is a cluster's folder as a release wrote it. testdata/README.md says how it was made, and why it never changes.
type sample struct{ name, sha256 string }

func samples() []sample {
	return []sample{{"testdata/formats-1.zip", "a30cfa6cd9e5f98dfd7725b4554ff5213ffa1dcace920881ec79e7050f9aab09"}}
}

// folder has the files of a stopped cluster, by their paths from its Dir.
type folder map[string][]byte

func prefixOf(id int32) string { return fmt.Sprintf("node-%d/", id) }

func readSample(t *testing.T, s sample) folder {
	content, err := os.ReadFile(s.name)
	if err != nil {
		t.Fatal(err)
	}
	if fmt.Sprintf("%x", sha256.Sum256(content)) != s.sha256 {
		t.Fatalf("%s has changed: restore it, since it stands for data that users have (see testdata/README.md)", s.name)
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	files := folder{}
	for _, file := range archive.File {
		if files[file.Name], err = fs.ReadFile(archive, file.Name); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func (r *rig) saveSample(name string, files folder) {
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	r.must(err)
	archive := zip.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		w, err := archive.Create(name)
		r.must(err)
		_, err = w.Write(files[name])
		r.must(err)
	}
	r.must(archive.Close(), out.Close())
}

func (r *rig) folder() folder {
	files := folder{}
	for id, d := range r.disks {
		names, err := d.Files(".")
		r.must(err)
		mounted := d.Mount()
		for _, name := range names {
			files[prefixOf(id)+name], err = disk.ReadAll(mounted, name)
			r.must(err)
		}
	}
	return files
}

// plant stops the nodes, and gives them other disks.
func (r *rig) plant(files folder) {
	r.cutPower(r.IDs()...)
	for _, id := range r.IDs() {
		medium := simdisk.NewMemory()
		for name, content := range files {
			if name, ours := strings.CutPrefix(name, prefixOf(id)); ours {
				for i, letter := range name {
					if letter == '/' {
						r.must(medium.Mkdir(name[:i]))
					}
				}
				file, err := medium.Create(name)
				r.must(err)
				_, err = file.WriteAt(content, 0)
				r.must(err, file.Close())
			}
		}
		r.disks[id] = simdisk.New(medium, false, r.seed)
	}
}

// The clock is simulated, so a sample is always a minute old, and nothing in it has expired.
func expectWhole(t *testing.T, files folder) {
	all := bytes.Join(slices.Collect(maps.Values(files)), nil)
	for _, magic := range []string{"OWLG", "OWSM", "OWOR", "OWCP", "OWSN"} {
		if !bytes.Contains(all, []byte(magic)) {
			t.Errorf("the folder has nothing in the format %s", magic)
		}
	}
	simulate(t, -1, func(r *rig) {
		r.plant(files)
		time.Sleep(time.Minute)
		r.boot(r.IDs()...)
		r.must(r.AwaitService(r.ctx))
		r.expectSampleState()
		if warnings := r.warnings(); warnings != "" {
			r.Error(warnings)
		}
	})
}

func TestFoldersOfEveryReleaseOpenWhole(t *testing.T) {
	for _, s := range samples() {
		t.Run(s.name, func(t *testing.T) { expectWhole(t, readSample(t, s)) })
	}
	t.Run("today", func(t *testing.T) {
		var files folder
		simulate(t, -1, func(r *rig) {
			r.makeSampleState()
			r.HandOver(r.IDs()...)
			r.must(r.Stop(r.IDs(), nil))
			if files = r.folder(); *newSample != "" {
				r.saveSample(*newSample, files)
			}
		})
		expectWhole(t, files)
	})
}

func TestAnyFileOfANewerVersionIsRefusedAndNothingChanged(t *testing.T) {
	first := readSample(t, samples()[0])
	simulate(t, -1, func(r *rig) {
		for name, content := range first {
			if !strings.HasPrefix(name, prefixOf(1)) {
				continue
			}
			newer, files := disk.Format{Magic: string(content[4:8]), Version: 1000}, maps.Clone(first)
			if files[name] = newer.Seal(content[disk.Overhead:]); path.Ext(name) == ".log" {
				files[name] = append(newer.Seal(nil), content[disk.Overhead:]...)
			}
			r.plant(files)
			r.hosts[1] = r.network.Boot(addrOf(1))
			err := r.Start(1, node.Machine{FS: r.disks[1].Mount(), Listener: r.hosts[1], Dial: r.hosts[1].Dial})
			if !errors.Is(err, disk.ErrNewer) || !strings.Contains(err.Error(), path.Base(name)) {
				r.Errorf("%s: %v", name, err)
			}
			if r.hosts[1].Kill(); !maps.EqualFunc(r.folder(), files, bytes.Equal) {
				r.Errorf("with a newer %s, files were changed", name)
			}
		}
	})
}
