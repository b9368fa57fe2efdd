package replica

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

func TestOnlyLogsThatAreKnownToBeDeletedAreDestroyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(errs ...error) {
			t.Helper()
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
		}
		image, fs := controller.NewImage(), simdisk.NewMemory()
		must(image.Apply(1, controller.Command{Register: &controller.Register{Replaces: controller.Registration{Node: 1}, Incarnation: "a"}}), fs.Mkdir(topicsDir))
		create := func(name string) *controller.Topic {
			must(image.Apply(2, controller.Command{CreateTopic: &controller.CreateTopic{Name: name, ID: image.NewTopicID(), Partitions: 1}}))
			return image.Topics[name]
		}
		remove := func(topic *controller.Topic) { must(image.Apply(3, controller.Command{DeleteTopic: &topic.ID})) }
		store := func(topic *controller.Topic) *controller.Topic {
			var b record.Builder
			b.Add(&record.Record{Value: []byte("order")})
			batch, l := b.Finish(record.NoStamp()), log.New(fs, dirName(topic, 0), 0)
			batch.Place(0, 0)
			must(l.Append(batch), l.Sync(), l.Close())
			return topic
		}
		// The first was created after the backup from which the metadata has been restored.
		unknown, seen := store(&controller.Topic{Name: "unknown", ID: image.NewTopicID()}), store(create("seen"))
		first := image.Clone()
		remove(seen)
		for range controller.MaxPartitions + 1 {
			remove(create("brief"))
		}
		remove(store(create("recent")))

		var said strings.Builder
		var floors map[string]int64
		expectLeft := func(want int, images ...*controller.Image) {
			t.Helper()
			s, err := Open(Config{Self: 1, FS: fs, Tick: time.Second, Logger: slog.New(slog.NewTextHandler(&said, nil))}, floors)
			must(err)
			for _, image := range images {
				s.Apply(image, false)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			s.cleanRounds(ctx)
			floors = s.Floors()
			left, err := fs.List(topicsDir)
			if must(err, s.Close()); len(left) != want || len(floors) != want || strings.Count(said.String(), "unknown-0") != 1 {
				t.Fatalf("%v and %v are left, and the log has:\n%s", left, floors, &said)
			}
		}
		expectLeft(1, first, image)
		must(log.New(fs, dirName(unknown, 0), 0).Destroy()) // as its owner may
		expectLeft(0, image)
	})
}
