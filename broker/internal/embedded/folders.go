package embedded

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/node"
)

// Each node has a folder in Dir and a lock file beside it, however the nodes are
// spread over processes and directories. The lock file stays, and shows that the
// node has run here even if its folder is lost.

func folderOf(root disk.Dir, id int32) string {
	return filepath.Join(string(root), fmt.Sprint("node-", id))
}

func lockOf(root disk.Dir, id int32) string { return folderOf(root, id) + ".lock" }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkFolders refuses a directory that was meant for other nodes, and changes nothing in it.
func (c *Cluster) checkFolders(root disk.Dir) error {
	if owner, ok := node.OwnerOf(root); ok {
		return fmt.Errorf("%s is the folder of node %d: name the directory that holds it", c.Config.Dir, owner.Node)
	}
	var resident node.Owner
	for id := int32(1); id <= maxNodes; id++ {
		owner, ok := node.OwnerOf(disk.Dir(folderOf(root, id)))
		if !ok {
			continue
		}
		if err := owner.Check(id, c.Config.Nodes); err != nil {
			return fmt.Errorf("%s: %w", folderOf(root, id), err)
		}
		if owner.ClusterID == "" {
			continue
		}
		if resident.ClusterID != "" && resident.ClusterID != owner.ClusterID {
			return fmt.Errorf("the folders in %s come from different clusters: node-%d does not match node-%d, so move one away", c.Config.Dir, id, resident.Node)
		}
		resident = owner
	}
	// A cluster forms only once all its nodes run, so those that share a directory have all left their lock files by then.
	for _, site := range c.Sites {
		if resident.ClusterID != "" && !exists(lockOf(root, site.ID)) && !exists(folderOf(root, site.ID)) {
			return fmt.Errorf("%s belongs to node %d, and node %d has never run there: name that node's own directory, or create the folder %s to have it copied anew from its peers",
				c.Config.Dir, resident.Node, site.ID, folderOf(root, site.ID))
		}
	}
	return nil
}

// claim locks a node's folder, and creates it if need be.
func (c *Cluster) claim(root disk.Dir, site *Site) error {
	lock := flock.New(lockOf(root, site.ID))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock %s: %w", c.Config.Dir, err)
	}
	if !locked {
		return fmt.Errorf("%s is in use by another broker, which runs node %d: stop that one, or name another directory", c.Config.Dir, site.ID)
	}
	site.lock = lock
	site.Dir, err = disk.MakeDir(folderOf(root, site.ID))
	return err
}
