package replica

import (
	"fmt"
	"path"
	"regexp"
	"strconv"

	"github.com/onceward/onceward/broker/internal/controller"
)

const topicsDir = "topics"

// dirName has the topic's name for people, cut to fit any file system, and its id for the broker.
func dirName(topic *controller.Topic, index int32) string {
	return path.Join(topicsDir, fmt.Sprintf("%.100s-%d.%x", topic.Name, index, topic.ID[:]))
}

var dirPattern = regexp.MustCompile(`^` + topicsDir + `/[\w.-]+-(\d{1,9})\.([0-9a-f]{32})$`)

func parseDirName(dir string) (id controller.PartitionID, ok bool) {
	match := dirPattern.FindStringSubmatch(dir)
	if match == nil {
		return id, false
	}
	index, err := strconv.ParseInt(match[1], 10, 32)
	id.Index = int32(index)
	return id, err == nil && id.Topic.UnmarshalText([]byte(match[2])) == nil
}
