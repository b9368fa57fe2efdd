package group

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/statelog"
	"github.com/onceward/onceward/internal/record"
)

const (
	// maxGroups is the most groups in one shard, and maxActive the most with members.
	maxGroups = 1 << 16
	maxActive = 4096

	// sweepInterval is how often unused groups and the offsets of deleted topics are cleared away.
	sweepInterval = time.Minute
	// emptyLife is how long a group that has neither members nor offsets stays in sight.
	emptyLife = 10 * time.Minute
	// tombstonesPerBatch fit one, with the longest names.
	tombstonesPerBatch = 1024
)

// term is the state of a shard for as long as this node leads it.
type term struct {
	*statelog.Term
	ledger *ledger
	// groups is nil while loading. active has those of them that are not empty.
	groups, active map[string]*entry
	nextSweep      time.Time
}

// entry is a group as its coordinator holds it.
type entry struct {
	*group
	id string
	// listed means that it is among the term's groups, and so exists for clients.
	listed bool
	// used is when it last had members or took a commit.
	used time.Time
	// committed is its latest write of offsets, which the ledger may not have yet.
	committed *replica.Receipt
}

// restore makes the groups of a ledger that has been loaded.
func (t *term) restore(logger *slog.Logger, now time.Time) {
	t.groups, t.active = map[string]*entry{}, map[string]*entry{}
	for _, offsets := range append(slices.Collect(maps.Values(t.ledger.pending)), t.ledger.offsets) {
		for id := range offsets {
			t.list(&entry{group: newGroup(), id: id}, now)
		}
	}
	for id, stored := range t.ledger.groups {
		g, err := restoreGroup(stored, now)
		if err != nil {
			logger.Error("members of a group must join again", "group", id, "error", err)
			g = newGroup()
		}
		t.list(&entry{group: g, id: id}, now)
	}
	t.ledger.groups = nil
}

// catchUp reads all that has committed.
func (t *term) catchUp() (err error) {
	for more := true; more && err == nil; {
		more, err = t.ReadOn(t.ledger.apply)
	}
	return err
}

func (t *term) hasRoom(g *entry) bool { return g.listed || len(t.groups) < maxGroups }

func (t *term) list(g *entry, now time.Time) {
	if t.groups[g.id], g.listed, g.used = g, true, now; !g.empty() {
		t.active[g.id] = g
	}
}

// keep notes what has become of g's members.
func (t *term) keep(g *entry, now time.Time) {
	if !g.empty() {
		t.list(g, now)
	} else if t.active[g.id] == g {
		delete(t.active, g.id)
		_, _ = t.Write(nil, groupRecord(g.id, g.group, now)) // if this is lost, a later coordinator expires the members again
	}
}

// erase writes tombstones for a group's offsets in some partitions, and then the other records.
// The receipt is nil if there was nothing to write.
func (t *term) erase(id string, partitions []TopicPartition, now time.Time, others ...*record.Record) (last *replica.Receipt, err error) {
	var records []*record.Record
	for _, p := range partitions {
		records = append(records, offsetTombstone(id, p, now))
	}
	for batch := range slices.Chunk(append(records, others...), tombstonesPerBatch) {
		if last, err = t.Write(nil, batch...); err != nil {
			return nil, err
		}
	}
	return last, nil
}

// drop deletes an empty group whose commits have all been read, with its offsets.
func (t *term) drop(g *entry, now time.Time) (*replica.Receipt, error) {
	receipt, err := t.erase(g.id, t.ledger.partitions(g.id), now, groupTombstone(g.id, now))
	if err == nil {
		g.listed = false
		delete(t.groups, g.id)
	}
	return receipt, err
}

// sweep drops the groups that hold nothing, and erases the offsets of deleted topics, which
// are hidden already. It passes over a group with a commit in flight, as that might be for
// a new topic of the same name. What fails is left to the next sweep.
func (t *term) sweep(image *controller.Image, now time.Time) {
	if now.Before(t.nextSweep) {
		return
	}
	t.nextSweep = now.Add(sweepInterval)
	for id, g := range t.groups {
		if !t.HasRead(g.committed) {
			continue
		}
		offsets := t.ledger.offsets[id]
		var stale []TopicPartition
		for p, o := range offsets {
			if image.Deleted(o.TopicID) && !t.ledger.unstable(id)[p] {
				stale = append(stale, p)
			}
		}
		_, _ = t.erase(id, stale, now)
		if g.empty() && len(offsets) == 0 && now.Sub(g.used) >= emptyLife && len(t.ledger.unstable(id)) == 0 {
			_, _ = t.drop(g, now)
		}
	}
}
