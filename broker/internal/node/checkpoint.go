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

// Owner says whose a folder is.
type Owner struct {
	Node  int32
	Nodes int
	// ClusterID is empty until the node has joined its cluster.
	ClusterID string
}

// OwnerOf returns false for a folder that does not say.
func OwnerOf(folder disk.FS) (owner Owner, ok bool) {
	body, err := checkpointFormat.Read(folder, checkpointFile)
	ok = err == nil && json.Unmarshal(body, &owner) == nil
	return owner, ok
}

// Check returns an error unless the owner is the given node of that many.
func (o Owner) Check(node int32, nodes int) error {
	if o.Node == node && o.Nodes == nodes {
		return nil
	}
	remedy := "give each node the folder that it had"
	if o.Nodes != nodes {
		remedy = "a cluster keeps its number of nodes, so start it as before, or use a new directory"
	}
	return fmt.Errorf("the folder belongs to node %d of %d, not to node %d of %d: %s", o.Node, o.Nodes, node, nodes, remedy)
}

// checkpoint is what a node needs at its next start to tell whether it has lost data.
type checkpoint struct {
	Owner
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
	found := checkpoint{Owner: Owner{Node: c.ID, Nodes: len(c.Routes)}}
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
	if err == nil {
		err = found.Check(c.ID, len(c.Routes))
	}
	return found, err
}

// saveCheckpoint writes only if something has changed.
func (n *Node) saveCheckpoint(whole bool) error {
	next := checkpoint{Owner: Owner{Node: n.ID, Nodes: len(n.Routes)}, Whole: whole, Floors: n.replicas.Floors()}
	next.Floors[controllerDir] = n.quorum.Reached()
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
