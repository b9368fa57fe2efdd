package replica

import (
	"errors"
	"log/slog"
	"path"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

var errUnreadable = errors.New("unreadable")

// countingFS counts the files that it opens, and refuses those in one directory.
type countingFS struct {
	disk.FS
	refused        string
	opened, closed atomic.Int64
}

type countedFile struct {
	disk.File
	fs *countingFS
}

func (c *countingFS) Open(name string) (disk.File, error) {
	if path.Dir(name) == c.refused {
		return nil, errUnreadable
	}
	f, err := c.FS.Open(name)
	if err != nil {
		return nil, err
	}
	c.opened.Add(1)
	return countedFile{f, c}, nil
}

func (f countedFile) Close() error {
	f.fs.closed.Add(1)
	return f.File.Close()
}

func TestLogThatCannotBeOpenedLeavesNoOtherOpen(t *testing.T) {
	memory, topic := simdisk.NewMemory(), &controller.Topic{Name: "orders"}
	err := memory.Mkdir(topicsDir)
	for index := range int32(3 * concurrentOpens) {
		var b record.Builder
		b.Add(&record.Record{Value: []byte("order")})
		batch, l := b.Finish(record.NoStamp()), log.New(memory, dirName(topic, index), 0)
		batch.Place(0, 0)
		if err = errors.Join(err, l.Append(batch), l.Sync(), l.Close()); err != nil {
			t.Fatal(err)
		}
	}
	fs := &countingFS{FS: memory, refused: dirName(topic, concurrentOpens)}
	if _, err := Open(Config{Self: 1, FS: fs, Logger: slog.New(slog.DiscardHandler)}, nil); !errors.Is(err, errUnreadable) {
		t.Errorf("got %v, want the disk's error", err)
	}
	if opened, closed := fs.opened.Load(), fs.closed.Load(); opened == 0 || closed != opened {
		t.Errorf("%d files were opened, and %d closed", opened, closed)
	}
}
