package server

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
)

// describeLogDirs leaves out the partitions of which the node has no replica. Without topics, it describes all.
func (s *Server) describeLogDirs(from caller, req *kmsg.DescribeLogDirsRequest) reply {
	return s.admin(from, 0, func(find *lookup) kmsg.Response {
		wanted := map[string][]int32{}
		for _, topic := range req.Topics {
			wanted[topic.Topic] = append(wanted[topic.Topic], topic.Partitions...)
		}
		volume := disk.VolumeOf(s.Replicas.FS)
		dir := kmsg.DescribeLogDirsResponseDir{Dir: volume.Path, TotalBytes: volume.Total, UsableBytes: volume.Usable}
		for _, t := range find.view.SortedTopics() {
			answer := kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name}
			for i := range int32(len(t.Partitions)) {
				p := s.Replicas.Partition(controller.PartitionID{Topic: t.ID, Index: i})
				if p == nil || req.Topics != nil && !slices.Contains(wanted[t.Name], i) {
					continue
				}
				if size, err := p.Size(); err == nil {
					answer.Partitions = append(answer.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: i, Size: size})
				}
			}
			if len(answer.Partitions) > 0 {
				dir.Topics = append(dir.Topics, answer)
			}
		}
		resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
		resp.Dirs = append(resp.Dirs, dir)
		return resp
	})
}
