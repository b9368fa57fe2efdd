package differential_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/integration/internal/wait"
)

const nodes = 3

// plan is what the two sessions of a seed have in common.
type plan struct {
	seed  uint64
	moves int
	// prefix begins the name of every topic, group and transactional id.
	prefix string
	// dawn is a time in milliseconds, an hour ago, from which records count theirs.
	dawn     int64
	versions map[kmsg.Key]versionRange
	// verifying lets one transactional write of all seeds happen at a time. Kafka asks
	// the coordinator about several at once, and words each error for the version of the first.
	verifying *sync.Mutex
}

type versionRange struct{ lowest, highest int16 }

// session plays a stream to one cluster. It draws each request from the seed
// and from earlier answers, in that cluster's own ids. So two sessions write
// the same steps for as long as their clusters behave alike.
type session struct {
	plan
	t     *testing.T
	addrs []string
	conns map[int32]conn
	rng   *rand.Rand
	decks map[kmsg.Key][]int16
	text  renderer
	steps []step
	// notes say what is odd about the next request.
	notes []string

	topics    []*topic
	groups    []*group
	producers []*producer
	barriers  int
	// coordinators remembers nodes by the type of coordinator and the key.
	coordinators [2]map[string]int32
}

func newSession(t *testing.T, p plan, addrs []string) *session {
	s := &session{
		plan: p, t: t, addrs: addrs, conns: map[int32]conn{}, decks: map[kmsg.Key][]int16{},
		text: newRenderer(p.prefix, p.dawn), coordinators: [2]map[string]int32{{}, {}},
	}
	t.Cleanup(func() {
		for _, c := range s.conns {
			_ = c.Close()
		}
	})
	return s
}

func (s *session) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// await polls until a step that a cluster takes after its answer is done.
func (s *session) await(what string, done func() bool) {
	s.t.Helper()
	wait.Until(s.t, fmt.Sprintf("%s at %s", what, s.addrs[0]), done)
}

func (s *session) dial(node int32) conn {
	c, err := dial(s.addrs[node-1])
	s.must(err)
	return c
}

func (s *session) send(node int32, req kmsg.Request) (kmsg.Response, error) {
	c, ok := s.conns[node]
	if !ok {
		c = s.dial(node)
		s.conns[node] = c
	}
	if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.TransactionID != nil || req.Key() == kmsg.TxnOffsetCommit.Int16() {
		s.verifying.Lock()
		defer s.verifying.Unlock()
	}
	s.must(c.SetDeadline(time.Now().Add(patience)))
	resp, err := c.exchange(req)
	if err != nil {
		_ = c.Close()
		delete(s.conns, node)
	}
	return resp, err
}

// peek asks, in the latest version, what the session needs to know. It is not compared.
func (s *session) peek(node int32, req kmsg.Request) kmsg.Response {
	s.t.Helper()
	req.SetVersion(s.versions[kmsg.Key(req.Key())].highest)
	resp, err := s.send(node, req)
	if err != nil {
		s.t.Fatalf("%s at %s: %v", kmsg.NameForKey(req.Key()), s.addrs[node-1], err)
	}
	return resp
}

// ask sends a request of the stream in a drawn version.
func (s *session) ask(node int32, req kmsg.Request) kmsg.Response {
	req.SetVersion(s.version(kmsg.Key(req.Key())))
	return s.askAsIs(node, req)
}

func (s *session) askAsIs(node int32, req kmsg.Request) kmsg.Response {
	// What a broker stamps must not share a millisecond, or a search for the newest record would be a toss-up.
	time.Sleep(time.Millisecond)
	resp, err := s.send(node, req)
	s.record(req, resp, err)
	return resp
}

func (s *session) record(req kmsg.Request, resp kmsg.Response, err error) {
	s.t.Helper()
	next := step{key: kmsg.Key(req.Key()), version: req.GetVersion(), notes: s.notes, request: s.text.request(req)}
	switch s.notes = nil; {
	case errors.Is(err, errHungUp):
		next.answer, next.codes = err.Error(), []string{hungUp}
	case err != nil:
		s.t.Fatalf("%s at %s: %v", next, s.addrs[0], err)
	default:
		next.answer, next.codes = s.text.answer(resp)
	}
	s.steps = append(s.steps, next)
}

// version deals from a shuffled deck, so that few draws cover all versions.
func (s *session) version(key kmsg.Key) int16 {
	deck := s.decks[key]
	if len(deck) == 0 {
		for v := s.versions[key].lowest; v <= s.versions[key].highest; v++ {
			deck = slices.Insert(deck, s.rng.IntN(len(deck)+1), v)
		}
	}
	s.decks[key] = deck[1:]
	return deck[0]
}

func (s *session) versionWithin(key kmsg.Key, lowest, highest int16) int16 {
	if lowest == highest {
		return lowest
	}
	for {
		if v := s.version(key); lowest <= v && v <= highest {
			return v
		}
	}
}

func (s *session) chance(percent int) bool { return s.rng.IntN(100) < percent }

// odd is chance, and notes what the next request then suffers from.
func (s *session) odd(percent int, note string) bool {
	hit := s.chance(percent)
	if hit {
		s.notes = append(s.notes, note)
	}
	return hit
}

func pick[T any](s *session, from ...T) T { return from[s.rng.IntN(len(from))] }

// mostly returns usual, or now and then one of the others.
func mostly[T any](s *session, usual T, others ...T) T {
	if s.chance(8) {
		return pick(s, others...)
	}
	return usual
}

func (s *session) anyNode() int32 { return 1 + s.rng.Int32N(nodes) }

// The types of coordinator.
const (
	ofGroup       = 0
	ofTransaction = 1
)

func (s *session) coordinator(kind int8, key string) int32 {
	known := s.coordinators[kind]
	if known[key] <= 0 {
		s.await("a coordinator", func() bool {
			req := &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKeys: []string{key}}
			known[key] = s.peek(1, req).(*kmsg.FindCoordinatorResponse).Coordinators[0].NodeID
			return known[key] > 0
		})
	}
	return known[key]
}

// aim returns the coordinator, or now and then another node.
func (s *session) aim(kind int8, key string) int32 {
	node := s.coordinator(kind, key)
	if s.odd(4, wrongNode) {
		return node%nodes + 1
	}
	return node
}

const wrongNode = "wrong node"
