package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// defaultAdminTimeout serves clients that state none.
const defaultAdminTimeout = 10 * time.Second

// admin serves a request that describes or changes topics, from a view as recent as the request.
func (s *Server) admin(from caller, timeoutMillis int32, serve func(find *lookup) kmsg.Response) reply {
	return func() kmsg.Response {
		timeout := millis(timeoutMillis)
		if timeout <= 0 {
			timeout = defaultAdminTimeout
		}
		ctx, cancel := context.WithTimeout(from, timeout)
		defer cancel()
		find := s.lookup(ctx)
		if !s.informed(find.view) {
			return nil
		}
		find.catchUp()
		return serve(find)
	}
}
