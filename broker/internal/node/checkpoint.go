package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"github.com/onceward/onceward/broker/internal/disk"
)

const (
	checkpointFile = "checkpoint"
	maxRuns        = 16
)

var checkpointFormat = disk.Format{Magic: "OWCP", Version: 1}

// checkpoint is what a node needs at its next start to tell whether it has lost data.
type checkpoint struct {
	Node      int32
	Nodes     int
	ClusterID string
	// Runs has the incarnations of which one is the last that registered. If
	// the controller knows of another, the directory is an old copy.
	Runs []string
	// Whole means that all the node has vouched for is synced, but for losses
	// that the controller knows of.
	Whole bool
	// Floors holds, by directory, an offset that each log is known to reach.
	Floors map[string]int64
}

// readCheckpoint gives one that is not Whole if the file is missing or damaged.
func readCheckpoint(c *Config) (checkpoint, error) {
	found := checkpoint{Node: c.ID, Nodes: len(c.Addrs)}
	body, err := checkpointFormat.Read(c.FS, checkpointFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return found, nil
	case errors.Is(err, disk.ErrDamaged):
		c.Logger.Warn("the node's logs count as unsure until they have been compared with its peers'", "error", err)
		return found, nil
	case err == nil:
		err = json.Unmarshal(body, &found)
	}
	if err == nil && (found.Node != c.ID || found.Nodes != len(c.Addrs)) {
		err = fmt.Errorf("the directory belongs to node %d of %d, not to node %d of %d", found.Node, found.Nodes, c.ID, len(c.Addrs))
	}
	return found, err
}

// saveCheckpoint writes only if something has changed.
func (n *Node) saveCheckpoint(whole bool) error {
	next := checkpoint{Node: n.ID, Nodes: len(n.Addrs), Whole: whole, Floors: n.replicas.Floors()}
	next.Floors[controllerDir] = n.raftLog.Synced()
	if image := n.View().Image; n.In(image) {
		next.ClusterID, next.Runs = image.ClusterID, []string{n.incarnation}
	} else { // the node may still have to recover
		next.ClusterID, next.Runs = n.clusterID, n.runs
		next.Floors[controllerDir] = max(next.Floors[controllerDir], n.saved.Floors[controllerDir])
	}
	if reflect.DeepEqual(next, n.saved) {
		return nil
	}
	body, err := json.Marshal(next)
	if err == nil {
		err = checkpointFormat.Write(n.FS, checkpointFile, body)
	}
	if err != nil {
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	n.saved = next
	return nil
}
