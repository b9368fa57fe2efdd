package quorum

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func openLog(t testing.TB, fs disk.FS) *log.Log {
	t.Helper()
	l, err := log.Open(fs, "controller", 0)
	must(t, err)
	return l
}

func openStore(t testing.TB, fs disk.FS) *store {
	t.Helper()
	s, err := loadStore(openLog(t, fs), []uint64{1, 2, 3})
	must(t, err)
	s.journal.piece = 100
	return s
}

func command(t testing.TB, ticket string) []byte {
	data, err := controller.Entry{Ticket: ticket}.Encode()
	must(t, err)
	return data
}

func entries(t testing.TB, term, first, last uint64) (list []*pb.Entry) {
	for index := first; index <= last; index++ {
		list = append(list, &pb.Entry{Term: &term, Index: new(index), Data: command(t, fmt.Sprint(term, "/", index))})
	}
	return list
}

// images are made once, as packing them would take most of the tests' time.
var images = sync.OnceValues(func() (all [16][]byte, err error) {
	for i := 0; i < len(all) && err == nil; i++ {
		image := controller.NewImage()
		image.ClusterID = fmt.Sprint("at ", i)
		all[i], err = image.Snapshot()
	}
	return all, err
})

func snapshotAt(t testing.TB, term, index uint64) *pb.Snapshot {
	all, err := images()
	must(t, err)
	return &pb.Snapshot{Data: all[index%16], Metadata: &pb.SnapshotMetadata{Term: &term, Index: &index}}
}

// describe gives all that Raft can learn of a store.
func describe(t testing.TB, s *store) string {
	whole, err := s.all()
	must(t, err)
	state := fmt.Sprintf("term %d, vote %d, snapshot %d of term %d %x;", s.term, s.vote, s.base, whole.Snapshot.Metadata.GetTerm(), whole.Snapshot.Data)
	var list []string
	for _, e := range whole.Entries {
		list = append(list, fmt.Sprintf("%d/%d (%d)", e.GetTerm(), e.GetIndex(), len(e.Data)))
	}
	return state + strings.Join(list, ", ")
}

// history has each way in which a store changes.
func history(t testing.TB) []func(*store) error {
	save := func(term uint64, snapshot *pb.Snapshot, list []*pb.Entry) func(*store) error {
		return func(s *store) error {
			return s.save(&pb.Message{Term: &term, Vote: new(term%3 + 1), Snapshot: snapshot, Entries: list})
		}
	}
	compact := func(index uint64) func(*store) error {
		return func(s *store) error { return s.compact(index, snapshotAt(t, 1, index).Data) }
	}
	return []func(*store) error{
		save(1, nil, entries(t, 1, 1, 6)), compact(4), (*store).trim,
		save(2, nil, entries(t, 2, 6, 9)), compact(9), (*store).trim,
		save(3, snapshotAt(t, 3, 20), entries(t, 3, 21, 21)), (*store).trim,
		save(4, nil, entries(t, 4, 21, 22)),
	}
}

// eachFault plays the history once for each disk operation in it, and calls
// fault at that one. check is given the steps left, from the one that failed on.
func eachFault(t *testing.T, seed uint64, fault func(*simdisk.Disk) error, check func(d *simdisk.Disk, s *store, left []func(*store) error, states []string)) {
	steps, clean := history(t), openStore(t, simdisk.NewMemory())
	states := []string{describe(t, clean)}
	for _, step := range steps {
		must(t, step(clean))
		states = append(states, describe(t, clean))
	}
	hit := map[int]bool{}
	for n := 0; ; n++ {
		d := simdisk.New(simdisk.NewMemory(), false, seed+uint64(n))
		s, ops := openStore(t, d.Mount()), 0
		d.Fail(func(op simdisk.Op, _ string) error {
			if op == simdisk.Read {
				return nil
			}
			if ops++; ops == n+1 {
				return fault(d)
			}
			return nil
		})
		failed := slices.IndexFunc(steps, func(step func(*store) error) bool { return step(s) != nil })
		if d.Fail(nil); ops <= n {
			break
		}
		if failed >= 0 {
			hit[failed] = true
			check(d, s, steps[failed:], states[failed:])
		}
	}
	if len(hit) != len(steps) {
		t.Errorf("faults hit only the steps %v", hit)
	}
}

func finish(t *testing.T, d *simdisk.Disk, s *store, left []func(*store) error, states []string) {
	t.Helper()
	for _, step := range left {
		must(t, step(s))
	}
	must(t, d.LosePower())
	if got, want := describe(t, openStore(t, d.Mount())), states[len(states)-1]; got != want {
		t.Fatalf("in the end the store has\n%s, want\n%s", got, want)
	}
}

func TestPowerCutAtAnyStepLeavesTheStateBeforeOrAfterIt(t *testing.T) {
	for range 2 {
		seed := rand.Uint64()
		t.Log("seed", seed)
		eachFault(t, seed, (*simdisk.Disk).LosePower, func(d *simdisk.Disk, _ *store, left []func(*store) error, states []string) {
			s := openStore(t, d.Mount())
			switch got := describe(t, s); {
			case !s.based:
				t.Fatalf("%d steps before the end, the store lost its beginning", len(left))
			case got == states[1]:
				left = left[1:]
			case got != states[0]:
				t.Fatalf("the store has\n%s, want\n%s, or\n%s", got, states[0], states[1])
			}
			finish(t, d, s, left, states)
		})
	}
}

func TestStepThatMetADiskErrorCanBeRepeated(t *testing.T) {
	eachFault(t, 1, func(*simdisk.Disk) error { return syscall.EIO }, func(d *simdisk.Disk, s *store, left []func(*store) error, states []string) {
		if got := describe(t, s); got != states[0] {
			t.Fatalf("after an error the store has\n%s, want\n%s", got, states[0])
		}
		finish(t, d, s, left, states)
	})
}

func TestStoreDoesNotGrowWithAge(t *testing.T) {
	d := simdisk.New(simdisk.NewMemory(), false, 1)
	s := openStore(t, d.Mount())
	for last := uint64(10); last <= 1000; last += 10 {
		must(t, s.save(&pb.Message{Term: new(uint64(1)), Entries: entries(t, 1, last-9, last)}), s.compact(last, snapshotAt(t, 1, last).Data), s.trim())
	}
	files, err := d.Files("controller")
	first, _ := s.FirstIndex()
	if must(t, err); len(files) != 2 || first != 991 {
		t.Errorf("memory has the entries from %d on, and the disk has %v", first, files)
	}
}

func TestStoreKnowsThatItsSnapshotIsGone(t *testing.T) {
	fs := simdisk.NewMemory()
	s := openStore(t, fs)
	for _, step := range history(t)[:3] {
		must(t, step(s))
	}
	must(t, fs.Remove(fmt.Sprintf("controller/%020d.log", s.baseAt)))
	q, err := New(Config{Self: 1, Voters: []int32{1}, Log: openLog(t, fs), SessionTimeout: sessionTicks})
	if must(t, err); !errors.Is(q.Run(t.Context()), errLost) {
		t.Error("the node went on without its metadata")
	}
}

func TestSnapshotOfANewerReleaseIsRefused(t *testing.T) {
	fs, newer := simdisk.NewMemory(), snapshotAt(t, 1, 5)
	newer.Data = disk.Format{Magic: "OWSN", Version: 2}.Seal(nil)
	data, err := proto.Marshal(&pb.Message{Term: new(uint64(1)), Snapshot: newer})
	must(t, err, openStore(t, fs).journal.add(data))
	if _, err := loadStore(openLog(t, fs), nil); !errors.Is(err, disk.ErrNewer) {
		t.Error(err)
	}
}

func TestChangedEpochOfABatchDoesNotStopTheJournal(t *testing.T) {
	const epochField = disk.Overhead + 13
	d := simdisk.New(simdisk.NewMemory(), false, 1)
	must(t, openStore(t, d.Mount()).save(&pb.Message{Term: new(uint64(1))}))
	if rotted, err := d.Rot(fmt.Sprintf("controller/%020d.log", 0), func([]byte) int { return epochField }); err != nil || !rotted {
		t.Fatal("no damage was done", err)
	}
	s := openStore(t, d.Mount())
	for _, step := range history(t) {
		must(t, step(s))
	}
	if got, want := describe(t, openStore(t, d.Mount())), describe(t, s); got != want {
		t.Errorf("the store has\n%s, want\n%s", got, want)
	}
}

func TestStoreOutlastsADiskThatCanNeitherSyncNorReadForAWhile(t *testing.T) {
	steps := history(t)
	for at := range steps {
		d := simdisk.New(simdisk.NewMemory(), false, 1)
		s := openStore(t, d.Mount())
		for i, step := range steps {
			reached := s.journal.end.Load()
			if i == at {
				d.Fail(func(op simdisk.Op, name string) error {
					if op == simdisk.Read || op == simdisk.Sync && strings.HasSuffix(name, ".log") {
						return syscall.EIO
					}
					return nil
				})
				for range 2 {
					if step(s) == nil {
						t.Fatalf("step %d met no fault", i)
					}
				}
				d.Fail(nil)
			}
			if must(t, step(s)); s.journal.log.End() < reached {
				t.Fatalf("after a fault in step %d the log ends before offset %d, and would pass for short", at, reached)
			}
		}
		must(t, d.LosePower())
		if got, want := describe(t, openStore(t, d.Mount())), describe(t, s); got != want {
			t.Fatalf("after a fault in step %d the disk has\n%s, want\n%s", at, got, want)
		}
	}
}
