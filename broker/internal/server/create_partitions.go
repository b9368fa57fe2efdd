package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

func (s *Server) createPartitions(from caller, req *kmsg.CreatePartitionsRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
		for want, err := range once(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
			if err == nil {
				err = find.addPartitions(want, req.ValidateOnly)
			}
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: want.Topic, ErrorCode: code(err), ErrorMessage: message(err)})
		}
		return resp
	})
}

func (l *lookup) addPartitions(want kmsg.CreatePartitionsRequestTopic, validateOnly bool) error {
	t, err := l.topic(want.Topic, byName)
	if err != nil {
		return err
	}
	c := &controller.AddPartitions{Topic: t.ID, Total: int(want.Count)}
	if want.Assignment != nil {
		c.Assignment = make([][]int32, len(want.Assignment))
	}
	for i, p := range want.Assignment {
		c.Assignment[i] = p.Replicas
	}
	if err := l.view.CheckPartitions(c); err != nil || validateOnly {
		return err
	}
	return l.Quorum.Propose(l.ctx, controller.Command{AddPartitions: c})
}
