// Package differential_test sends a seeded stream of requests, valid and not,
// to Onceward's broker and to Apache Kafka, and demands the same answers.
//
//	go test ./differential -v -first 100 -seeds 50
package differential_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/integration/kafkatest"
)

// defaultSeeds are enough to draw every version of every request, and each last move.
const defaultSeeds = 12

var (
	firstSeed = flag.Uint64("first", 0, "the first seed")
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds to play")
	moves     = flag.Int("moves", 300, "the length of each seed's stream")
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func TestSameAnswersAsKafka(t *testing.T) {
	kafka := kafkatest.Shared(t)
	ours := brokertest.New(t, steady).Addrs()
	advertised := advertisedVersions(t, ours)
	common := commonVersions(t, advertised, advertisedVersions(t, kafka.Addrs()))
	seen, verifying := newCoverage(), new(sync.Mutex)
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				p := plan{
					seed: seed, moves: *moves, prefix: "diff-" + strings.ToLower(rand.Text()[:10]) + "-",
					dawn: time.Now().Add(-time.Hour).UnixMilli(), versions: common, verifying: verifying,
				}
				playBoth(t, newSession(t, p, ours), newSession(t, p, kafka.Addrs()), seen)
			})
		}
	})
	t.Log(seen.report())
	if *seeds >= defaultSeeds && !t.Failed() {
		for _, missing := range seen.missing(common) {
			t.Errorf("%s is advertised, and was never compared", missing)
		}
	}
}

// steady keeps a busy machine from causing elections, which Kafka would not share.
func steady(c *broker.Config) { c.SessionTimeout, c.ReplicaLagTime = time.Minute, time.Minute }

func playBoth(t *testing.T, ours, kafka *session, seen *coverage) {
	t.Cleanup(kafka.tidy)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat with -first %d -seeds 1. The steps, with Kafka's answers:\n%s", kafka.seed, transcript(kafka.steps))
		}
	})
	for n := range kafka.moves {
		done := len(kafka.steps)
		kafka.play(n)
		ours.play(n)
		v := compare(ours.steps[done:], kafka.steps[done:])
		for _, problem := range v.problems {
			t.Errorf("seed %d, from step %d: %s", kafka.seed, done, problem)
		}
		if seen.add(v); v.parted {
			if n < kafka.moves-1 {
				t.Errorf("the stream ends after move %d, since the states may differ", n)
			}
			return
		}
	}
}

func advertisedVersions(t *testing.T, addrs []string) map[kmsg.Key]versionRange {
	resp, err := newSession(t, plan{}, addrs).send(1, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		t.Fatal(err)
	}
	versions := map[kmsg.Key]versionRange{}
	for _, api := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		versions[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return versions
}

func commonVersions(t *testing.T, ours, kafka map[kmsg.Key]versionRange) map[kmsg.Key]versionRange {
	common := map[kmsg.Key]versionRange{}
	for key, o := range ours {
		k, ok := kafka[key]
		if common[key] = (versionRange{max(o.lowest, k.lowest), min(o.highest, k.highest)}); !ok || common[key].lowest > common[key].highest {
			t.Fatalf("Kafka serves none of our versions of %s", key.Name())
		}
	}
	return common
}
